package main

import (
	"testing"

	"heatshield/hook"
)

func TestGreetsByName(t *testing.T) {
	outputs, err := apply(&hook.Deployment{Inputs: map[string]any{"name": "world"}})
	if err != nil || outputs["greeting"] != "Hello, world!" {
		t.Fatalf("got %v, %v", outputs, err)
	}
}

func TestNeedsAName(t *testing.T) {
	if _, err := apply(&hook.Deployment{}); err == nil {
		t.Fatal("got no error")
	}
}
