package linux

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	bufferSize = 32 << 10
	// The kernel allows arguments and environment 6 MiB. A socket table can be larger.
	maxFileSize = 64 << 20
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// shortRead says what a read that does not fill the buffer means.
type shortRead bool

const (
	// isEnd means that the file has ended. That is so for stat, status, cmdline and environ, and relying on it saves
	// one system call in four.
	isEnd shortRead = true
	// isNotEnd means that more may follow. The kernel returns tables a page at a time.
	isNotEnd shortRead = false
)

func procPath(pid int, file string) string { return strconv.Itoa(pid) + "/" + file }

// describe adds the file's name to an error, and turns the kernel's error numbers into ErrGone and ErrDenied.
func describe(path string, err error) error {
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ESRCH):
		return proc.ErrGone
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM):
		err = proc.ErrDenied
	}
	return fmt.Errorf("/proc/%s: %w", path, err)
}

func retryInterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

func (s *System) open(path string, flags int) (int, error) {
	fd, err := retryInterrupted(func() (int, error) { return unix.Openat(s.root, path, flags|unix.O_CLOEXEC, 0) })
	if err != nil {
		return -1, describe(path, err)
	}
	return fd, nil
}

// closeFD ignores the error: nothing was written, and Linux frees the descriptor in any case.
func closeFD(fd int) { _ = unix.Close(fd) }

// readFile hands the content of a file under /proc to parse, which must not keep it.
// os.ReadFile would take twice the system calls, and allocate.
func readFile[T any](s *System, path string, short shortRead, parse func([]byte) (T, error)) (T, error) {
	var nothing T
	fd, err := s.open(path, unix.O_RDONLY)
	if err != nil {
		return nothing, err
	}
	defer closeFD(fd)
	buffer := buffers.Get().(*[bufferSize]byte)
	data := buffer[:0]
	defer func() {
		clear(buffer[:min(len(data), bufferSize)]) // it may hold another process's secrets
		buffers.Put(buffer)
	}()
	for {
		n, err := retryInterrupted(func() (int, error) { return unix.Read(fd, data[len(data):cap(data)]) })
		if err != nil {
			return nothing, describe(path, err)
		}
		data = data[:len(data)+n]
		switch {
		case n == 0, short == isEnd && len(data) < cap(data):
			return parse(data)
		case len(data) >= maxFileSize:
			return nothing, describe(path, unix.EFBIG)
		case len(data) == cap(data):
			data = append(make([]byte, 0, 2*len(data)), data...)
		}
	}
}

// readNumbers returns the numeric names in a directory under /proc.
func (s *System) readNumbers(path string) ([]int, error) {
	fd, err := s.open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer closeFD(fd)
	numbers, err := listNumbers(fd)
	if err != nil {
		return nil, describe(path, err)
	}
	return numbers, nil
}

func listNumbers(fd int) ([]int, error) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	var numbers []int
	var names []string
	for {
		n, err := retryInterrupted(func() (int, error) { return unix.Getdents(fd, buffer[:]) })
		if err != nil {
			return nil, err
		}
		if n == 0 {
			return numbers, nil
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names[:0])
		for _, name := range names {
			if number, err := strconv.Atoi(name); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
}

// readShortLink reads a link such as "pipe:[123]". A target longer than 64 bytes is cut off.
func (s *System) readShortLink(path string) (string, error) {
	target, err := readShortLinkAt(s.root, path)
	if err != nil {
		return "", describe(path, err)
	}
	return target, nil
}

func readShortLinkAt(dir int, path string) (string, error) {
	var buffer [64]byte
	n, err := unix.Readlinkat(dir, path, buffer[:])
	return string(buffer[:max(n, 0)]), err
}
