package macos

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

// kernel wraps the raw system calls with the checks that every answer needs.
type kernel struct{ xnu.Kernel }

// PROC_INFO_CALL_*
const (
	callListPIDs = 1
	callPIDInfo  = 2
	callFDInfo   = 3
	callUsage    = 9
)

const (
	ctlKern = 1 // CTL_KERN
	// maxList is the largest answer that is read. It has room for two million descriptors, far more than
	// kern.maxfilesperproc, or for 25,000 processes, where kern.maxproc is at most 16,000.
	maxList = 16 << 20
)

var order = binary.LittleEndian

// readError gives ESRCH and EPERM their portable meaning.
func readError(what string, err error) error {
	switch {
	case errors.Is(err, syscall.ESRCH):
		err = proc.ErrGone
	case errors.Is(err, syscall.EPERM):
		err = proc.ErrDenied
	}
	return fmt.Errorf("read %s: %w", what, err)
}

// readAll reads an answer of unknown length, with larger buffers until it fits. The kernel silently cuts most answers
// to the size of the buffer, so an answer is known to be whole only if it leaves room to spare. Only the process table
// reports a small buffer, with ENOMEM.
func readAll(size, limit int, read func(buffer []byte) (int, error)) ([]byte, error) {
	for {
		buffer := make([]byte, size)
		n, err := read(buffer)
		switch {
		case err == nil && n >= 0 && n < size:
			return buffer[:n], nil
		case err != nil && (!errors.Is(err, syscall.ENOMEM) || size >= limit):
			return nil, err
		case size >= limit:
			return nil, fmt.Errorf("the answer does not fit in %d bytes", limit)
		}
		clear(buffer) // it may hold an environment
		size = min(size*4, limit)
	}
}

// readArray reads any number of structures of one size. Its first buffer has room for the expected number.
func readArray(size, expected int, read func(buffer []byte) (int, error)) ([]byte, error) {
	raw, err := readAll(size*(expected+1), maxList, read)
	if err == nil && len(raw)%size != 0 {
		return nil, fmt.Errorf("the kernel gave %d bytes, which is no multiple of %d", len(raw), size)
	}
	return raw, err
}

// record reads a structure of fixed size. Any other size means a layout that this code does not know.
func (k kernel) record(call, pid, flavor, arg, size int) ([]byte, error) {
	buffer := make([]byte, size)
	n, err := k.ProcInfo(call, pid, flavor, arg, buffer)
	if err != nil {
		return nil, err
	}
	if n != size {
		return nil, fmt.Errorf("the kernel gave %d bytes where %d were expected", n, size)
	}
	return buffer, nil
}

func (k kernel) list(call, pid, flavor, size int) ([]byte, error) {
	return readArray(size, 4096/size-1, func(buffer []byte) (int, error) { return k.ProcInfo(call, pid, flavor, 0, buffer) })
}

func cString(field []byte) string {
	text, _, _ := bytes.Cut(field, []byte{0})
	return string(text)
}

func intAt(raw []byte, offset int) int { return int(int32(order.Uint32(raw[offset:]))) }
