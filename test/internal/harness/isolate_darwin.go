package harness

import (
	"errors"
	"syscall"
)

var errLinuxOnly = errors.New("macOS has neither namespaces nor subreapers")

func runEachAlone(int) (code int, ran bool)    { return 0, false }
func runInit() (code int, was bool, err error) { return 0, false, nil }
func furnishNamespaces() error                 { return errLinuxOnly }
func inContainer(*syscall.SysProcAttr) error   { return errLinuxOnly }
func becomeSubreaper() error                   { return errLinuxOnly }
