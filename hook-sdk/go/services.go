package hook

// UnitAction is what to do to one of systemd's units, as systemctl names it.
type UnitAction uint8

// These are in the order of the enum in wit/hook.wit.
const (
	Start UnitAction = iota
	Stop
	Restart
	// TryRestart restarts a unit only if it is running.
	TryRestart
	Reload
	// ReloadOrRestart reloads a unit if it can be reloaded, and restarts it otherwise.
	ReloadOrRestart
	Enable
	Disable
)

// ControlUnit changes a unit, such as nginx.service, and waits until that is done. Policy must
// name the unit in services. A refused call fails the deployment, even if the hook goes on.
//
// In a native test there is no host, so this and its kin fail and leave the machine alone.
func ControlUnit(action UnitAction, unit string) error { return hostControl(action, unit) }

// DaemonReload has systemd read its unit files again. Any services grant allows it.
func DaemonReload() error { return hostDaemonReload() }

// UnitIsActive reports whether a unit is running. It need not be a granted one.
func UnitIsActive(unit string) (bool, error) { return hostIsActive(unit) }

// UnitIsEnabled reports whether a unit starts at boot. It need not be a granted one.
func UnitIsEnabled(unit string) (bool, error) { return hostIsEnabled(unit) }
