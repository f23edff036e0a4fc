package net

// Go's port has a network of its own in memory, where every real server seems to be down.

import (
	"context"
	"errors"
	"syscall"
)

var errNoSockets = errors.New("a hook has no sockets or DNS; use net/http with the `http` grant, or run a program")

func socket(context.Context, string, int, int, int, bool, sockaddr, sockaddr, func(context.Context, string, string, syscall.RawConn) error) (*netFD, error) {
	return nil, errNoSockets
}

func (r *Resolver) lookupHost(context.Context, string) ([]string, error) { return nil, errNoSockets }

func (r *Resolver) lookupIP(context.Context, string, string) ([]IPAddr, error) {
	return nil, errNoSockets
}
