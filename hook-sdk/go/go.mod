module heatshield/hook

go 1.25
