package storage

import "golang.org/x/sys/unix"

func isLocal(system *unix.Statfs_t) bool { return system.Flags&unix.MNT_LOCAL != 0 }

func isOverlaidVolume(*unix.Statfs_t, string) bool { return false }

func refusesLease(uintptr) (bool, error) { return false, ErrNoLeases }
