package hook

// Memory that the host reads or writes, laid out by the component model's canonical ABI.
//
// Generated bindings would need a module from the network, which asks for Go 1.27.
// wit/hook.wit only grows and is small, so the *_wasip1.go files spell it out instead.

import (
	"strings"
	"structs"
	"unsafe"
)

// span is a string or a list. Go's own pointers are 64 bits wide even here.
type span struct {
	_       structs.HostLayout
	address uint32
	length  uint32
}

// lent keeps alive, and off the movable stack, all that the host knows only by its address.
var lent []unsafe.Pointer

func lend[T any](value *T) uint32 {
	lent = append(lent, unsafe.Pointer(value))
	return uint32(uintptr(unsafe.Pointer(value)))
}

// reclaim ends every loan. Whatever is still needed must have been copied.
func reclaim() { lent = nil }

func lendList[T any](items []T) span {
	if len(items) == 0 {
		return span{}
	}
	return span{address: lend(&items[0]), length: uint32(len(items))}
}

// lendText replaces bad UTF-8, which would make the host trap.
func lendText(text string) span { return lendList([]byte(strings.ToValidUTF8(text, "\uFFFD"))) }

func view[T any](list span) []T {
	if list.length == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, list.address)), list.length)
}

func (s span) text() string { return string(view[byte](s)) }

// The WASI adapter asks for its stack and state, a page each, before Go has a heap.
var (
	early     [3 << 16]byte
	earlyUsed uint32
	hasHeap   bool
)

func init() { hasHeap = true }

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

// allocate is where the host puts what it hands over. It never resizes, as all text is UTF-8.
//
//go:wasmexport cabi_realloc
func allocate(_, _, align, size uint32) uint32 {
	if !hasHeap {
		start := uint32(uintptr(unsafe.Pointer(&early)))
		address := (start + earlyUsed + align - 1) &^ (align - 1)
		earlyUsed = address + size - start
		_ = early[earlyUsed-1]
		return address
	}
	// The collector reads the clock, and nothing may call the host from here.
	pauseClock(true)
	address := lend(&make([]uint64, size/8+1)[0])
	pauseClock(false)
	return address
}
