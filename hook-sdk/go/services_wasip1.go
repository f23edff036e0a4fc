package hook

// The interface `services`.

import "errors"

//go:wasmimport heatshield:hook/services@1.1.0 control
func importControl(action, unit, unitLength, result uint32)

//go:wasmimport heatshield:hook/services@1.1.0 daemon-reload
func importDaemonReload(result uint32)

//go:wasmimport heatshield:hook/services@1.1.0 is-active
func importIsActive(unit, unitLength, result uint32)

//go:wasmimport heatshield:hook/services@1.1.0 is-enabled
func importIsEnabled(unit, unitLength, result uint32)

func hostControl(action UnitAction, unit string) error {
	return attempt(func(result uint32) {
		name := lendText(unit)
		importControl(uint32(action), name.address, name.length, result)
	})
}

func hostDaemonReload() error { return attempt(importDaemonReload) }

func hostIsActive(unit string) (bool, error)  { return askOfUnit(importIsActive, unit) }
func hostIsEnabled(unit string) (bool, error) { return askOfUnit(importIsEnabled, unit) }

// askOfUnit reads a result<bool, string>, whose bool lies where an error's address would.
func askOfUnit(call func(_, _, _ uint32), unit string) (bool, error) {
	begin()
	defer end()
	var result verdict
	name := lendText(unit)
	call(name.address, name.length, lend(&result))
	if result.failed {
		return false, errors.New(result.message.text())
	}
	return uint8(result.message.address) != 0, nil
}
