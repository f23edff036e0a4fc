package os

import "syscall"

func fillFileStatFromSys(fs *fileStat, name string) {
	portfillFileStatFromSys(fs, name)
	fs.mode = fs.mode&^ModePerm | FileMode(fs.sys.Mode)&ModePerm
}

// HeatshieldExited is the state of a program that the host has run.
func HeatshieldExited(code int) *ProcessState {
	return &ProcessState{status: syscall.WaitStatus(code), rusage: new(syscall.Rusage)}
}
