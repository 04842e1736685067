package storage

import "golang.org/x/sys/unix"

func isLocal(system *unix.Statfs_t) bool { return system.Flags&unix.MNT_LOCAL != 0 }

func refusesLease(uintptr) (bool, error) { return false, ErrNoLeases }
