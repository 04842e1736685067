package simulated

import (
	"encoding/binary"
	"path"
	"slices"
	"strings"
	"syscall"
)

// Sysctl implements xnu.Kernel.
func (k *Kernel) Sysctl(name []int32, buffer []byte) (int, error) {
	const kern, proc, all, byPID, procArgs2 = 1, 14, 0, 1, 49
	defer k.lock()()
	var table []byte
	switch last := int(name[len(name)-1]); {
	case slices.Equal(name, []int32{kern, procArgs2, int32(last)}):
		return k.procArgs(last, buffer)
	case slices.Equal(name, []int32{kern, proc, all}):
		for _, p := range k.sorted() {
			table = append(table, k.kinfo(p)...)
		}
	case slices.Equal(name, []int32{kern, proc, byPID, int32(last)}):
		if p := k.processes[last]; p != nil { // a missing pid is an empty answer, and no error
			table = k.kinfo(p)
		}
	default:
		return 0, syscall.ENOENT
	}
	if len(table) > len(buffer) {
		return 0, syscall.ENOMEM
	}
	return copy(buffer, table), nil
}

// SysctlByName implements xnu.Kernel.
func (k *Kernel) SysctlByName(name string) ([]byte, error) {
	defer k.lock()()
	switch name {
	case "hw.tbfrequency":
		return binary.LittleEndian.AppendUint64(nil, k.ticksPerSecond()), nil
	case "kern.bootsessionuuid":
		return []byte("5B1E0C52-7A44-4E0B-9C1D-0F6D3A8E2B17\x00"), nil
	case "net.inet.tcp.pcblist_n":
		return k.tcpTable(), nil
	}
	return nil, syscall.ENOENT
}

func (k *Kernel) kinfo(p *Process) []byte {
	const (
		running, stopped, zombie       = 2, 4, 5
		is64Bit, traced, exiting, exec = 0x4, 0x800, 0x2000, 0x4000
	)
	return encode(k, func(row *kinfoProc) {
		proc := &row.Proc
		proc.Start.Seconds, proc.Start.Microseconds = p.started.Unix(), int32(p.started.Nanosecond()/1000)
		proc.PID, proc.oldParent, proc.Flags, proc.Status = int32(p.PID), 0, is64Bit|exec, running
		if p.tracedFrom != nil {
			proc.Flags, proc.oldParent = proc.Flags|traced, int32(p.tracedFrom.PID)
		}
		if p.forked {
			proc.Flags &^= exec
		}
		if p.exiting {
			proc.Flags |= exiting
		}
		if p.stopped {
			proc.Status = stopped
		} else if p.zombie {
			proc.Status = zombie
		}
		proc.Ignored, proc.Caught = p.ignored, p.caught
		clear(proc.Command[:])
		copy(proc.Command[:len(proc.Command)-1], path.Base(p.args[0]))
		row.RealUID, row.savedUID, row.UID = p.uid, p.euid, p.euid
		row.Parent, row.Group = int32(p.parent.PID), int32(p.group)
	})
}

// procArgs says EINVAL for every kind of refusal, and gives a short buffer the tail.
func (k *Kernel) procArgs(pid int, buffer []byte) (int, error) {
	const countSize, argMax = 4, 1 << 20
	p, err := k.running(pid)
	if err != nil || pid == 0 || k.mayInspect(p) != nil || len(buffer) <= countSize || len(buffer)-countSize > argMax {
		return 0, syscall.EINVAL
	}
	padded := func(text string) string { return text + strings.Repeat("\x00", -len(text)&7) }
	terminated := func(texts []string) string { return strings.Join(slices.Concat(texts, []string{""}), "\x00") }
	stack := padded(p.args[0]+"\x00") + terminated(p.args)
	if !p.restricted || p == k.Self {
		stack = padded(stack+terminated(p.env)) + padded("ptr_munge=\x00main_stack=\x00executable_file=0x1a01000012,0x3f2\x00")
	}
	binary.LittleEndian.PutUint32(buffer, uint32(len(p.args)))
	room := buffer[countSize:]
	return countSize + copy(room, stack[max(0, len(stack)-len(room)):]), nil
}

// tcpTable has six records for each socket, each padded to eight bytes, between a header and a trailer.
func (k *Kernel) tcpTable() []byte {
	const socketKind, receiveKind, sendKind, statisticsKind, internetKind, tcpKind = 0x1, 0x2, 0x4, 0x8, 0x10, 0x20
	const keepAliveSize = 40
	const initialSequence uint32 = 0xFFFFFF00 // the numbers wrap after a little data
	edge := encode(k, func(e *tableEdge) { e.Length = uint32(len(bytesOf(e))) })
	table := slices.Clone(edge)
	add := func(kind uint32, record []byte) {
		copy(record, encode(k, func(head *recordHead) { head.Length, head.Kind = uint32(len(record)), kind }))
		table = append(append(table, record...), make([]byte, -len(record)&7)...)
	}
	unused := func(size int) []byte { return slices.Repeat([]byte{noise}, size) }
	for _, file := range k.openFiles() {
		if file.kind != tcpFile || k.options.OwnSocketsOnly && !k.Self.holds(file) {
			continue
		}
		add(internetKind, unused(104))
		add(socketKind, encode(k, func(r *socketRecord) { r.Handle, r.owner = file.handle, file.maker.euid }))
		add(receiveKind, unused(32))
		add(sendKind, unused(32))
		add(statisticsKind, encode(k, func(r *statisticsRecord) {
			r.Received = file.received
			r.sent = file.sent + keepAliveSize*file.keepAlives
			r.unused = [3][4]uint64{}
		}))
		add(tcpKind, encode(k, func(r *tcpRecord) {
			r.InitialSequence = initialSequence
			r.HighestSequence = initialSequence + 1 + uint32(file.sent) // the SYN takes one number
		}))
	}
	return append(table, edge...)
}

func (p *Process) holds(file *File) bool {
	for _, held := range p.files {
		if held == file {
			return true
		}
	}
	return false
}
