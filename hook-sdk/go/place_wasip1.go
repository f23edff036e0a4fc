package hook

// A goroutine that waits is not on the WebAssembly stack, so the host cannot see where a hook
// sleeps. This tells it, for the message of a timeout.

import (
	"path"
	"runtime"
	"strings"
	"time"
)

//go:wasmimport heatshield:hook/host@1.1.0 note-place
func importNotePlace(place, placeLength uint32)

// notePlaces runs only while the hook's own goroutine waits, since there is one thread.
func notePlaces() {
	stacks, last := []byte(nil), ""
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		time.Sleep(pause)
		if stacks == nil {
			stacks = make([]byte, 64<<10)
		}
		place, sleeps := placeIn(string(stacks[:runtime.Stack(stacks, true)]))
		// A timer that never ended would keep Go from reporting a deadlock.
		if place == last && !sleeps {
			return
		}
		last = place
		begin()
		text := lendText(place)
		importNotePlace(text.address, text.length)
		end()
	}
}

// placeIn finds the hook's goroutine, and the innermost of its calls that is in package main.
func placeIn(stacks string) (place string, sleeps bool) {
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if !strings.Contains(stack, "/hook.within(") {
			continue
		}
		header, _, _ := strings.Cut(stack, "\n")
		_, rest, found := strings.Cut(stack, "\nmain.")
		if !found {
			break
		}
		call, rest, _ := strings.Cut(rest, "\n\t")
		line, _, _ := strings.Cut(rest, "\n")
		line, _, _ = strings.Cut(line, " +0x")
		// The arguments may be secret.
		function := call[:max(strings.LastIndex(call, "("), 0)]
		return path.Base(line) + " in main." + function, strings.Contains(header, "[sleep")
	}
	return "", false
}
