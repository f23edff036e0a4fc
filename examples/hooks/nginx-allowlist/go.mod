module hook-nginx-allowlist

go 1.25

require heatshield/hook v1.0.0

// `heatshield hook build` keeps this copy of the SDK current.
replace heatshield/hook => ./.heatshield/sdk
