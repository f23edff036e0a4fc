package hook

// What the worlds `hook` and `pruning-hook` export.

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"structs"
)

type entryRecord struct {
	_           structs.HostLayout
	name, value span
}

type outputRecord struct {
	_           structs.HostLayout
	name        span
	errorOutput bool
}

type deploymentRecord struct {
	_                                                                    structs.HostLayout
	id, name, group, action, config, options, inputs, outputs, configDir span
}

// applyResult is result<list<entry>, failure>. On success, first is the outputs.
type applyResult struct {
	_       structs.HostLayout
	failed  bool
	first   span
	status  int32
	outputs span
}

//go:wasmexport heatshield:hook/handler@1.1.0#apply
func exportApply(address uint32) uint32 {
	d := view[deploymentRecord](span{address: address, length: 1})[0].decode()
	d.Key = hostKey(d.ID)
	var outputs Outputs
	err := within(d.ConfigDir, func() (err error) {
		if handler == nil {
			return errors.New("the hook has no handler; call hook.Handle from init, since main never runs")
		}
		outputs, err = handler(d)
		return err
	})
	// Never ended, so that a goroutine that outlives the handler cannot reclaim the result.
	begin()
	failure := &Failure{Status: 1}
	if errors.As(err, &failure) && failure.Outputs != nil {
		outputs = failure.Outputs
	}
	entries, badOutput := encode(outputs)
	if err = errors.Join(err, badOutput); err == nil {
		return lend(&applyResult{first: entries})
	}
	return lend(&applyResult{failed: true, first: lendText(err.Error()), status: int32(failure.Status), outputs: entries})
}

//go:wasmexport heatshield:hook/pruner@1.1.0#prune
func exportPrune(dir, dirLength, list, listLength uint32) uint32 {
	configDir := span{address: dir, length: dirLength}.text()
	var current []*Deployment
	for _, record := range view[deploymentRecord](span{address: list, length: listLength}) {
		current = append(current, record.decode())
	}
	// A call to the host ends the loan of the records, so this comes after they are all read.
	for _, d := range current {
		d.Key = hostKey(d.ID)
	}
	err := within(configDir, func() error {
		if pruner == nil {
			return errors.New("hook.toml says prune = true; call hook.HandlePrune from init")
		}
		return pruner(configDir, current)
	})
	begin()
	if err != nil {
		return lend(&verdict{failed: true, message: lendText(err.Error())})
	}
	return lend(&verdict{})
}

func (r deploymentRecord) decode() *Deployment {
	d := &Deployment{
		ID: r.id.text(), Name: r.name.text(), Group: r.group.text(), Action: r.action.text(),
		Config: r.config.json(), Options: r.options.entries(), Inputs: r.inputs.entries(),
		ConfigDir: r.configDir.text(),
	}
	for _, output := range view[outputRecord](r.outputs) {
		d.Outputs = append(d.Outputs, DeclaredOutput{output.name.text(), output.errorOutput})
	}
	return d
}

// json cannot fail, as the host wrote the text.
func (s span) json() (value any) {
	_ = unmarshal(s.text(), &value)
	return value
}

func (s span) entries() map[string]any {
	members := map[string]any{}
	for _, entry := range view[entryRecord](s) {
		members[entry.name.text()] = entry.value.json()
	}
	return members
}

func encode(outputs Outputs) (span, error) {
	var entries []entryRecord
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		value := marshal(outputs[name])
		if value == "" {
			return span{}, fmt.Errorf("the output `%s` cannot be written as JSON", name)
		}
		entries = append(entries, entryRecord{name: lendText(name), value: lendText(value)})
	}
	return lendList(entries), nil
}
