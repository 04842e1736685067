package simulated

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"syscall"
)

// ProcInfo implements xnu.Kernel.
func (k *Kernel) ProcInfo(call, pid, flavor, arg int, buffer []byte) (int, error) {
	const listPIDs, pidInfo, descriptorInfo, resourceUsage, signalByToken = 0x1, 0x2, 0x3, 0x9, 0x11
	defer k.lock()()
	switch call {
	case listPIDs:
		return k.listPIDs(pid, flavor, buffer)
	case pidInfo:
		return k.pidInfo(pid, flavor, arg, buffer)
	case descriptorInfo:
		return k.descriptorInfo(pid, flavor, arg, buffer)
	case resourceUsage:
		return 0, k.usage(pid, flavor, buffer)
	case signalByToken:
		return 0, k.signalByToken(syscall.Signal(flavor), buffer)
	}
	return 0, syscall.EINVAL
}

// whole answers with a structure, for which there must be room.
func whole(buffer, answer []byte) (int, error) {
	if len(buffer) < len(answer) {
		return 0, syscall.ENOMEM
	}
	return copy(buffer, answer), nil
}

// cut answers with as many elements as fit, and no sign that there were more.
func cut(buffer, list []byte, elementSize int) (int, error) {
	return copy(buffer[:len(buffer)/elementSize*elementSize], list), nil
}

func (k *Kernel) listPIDs(filter, value int, buffer []byte) (int, error) {
	const all, byParent = 1, 6
	var list []byte
	for _, p := range k.sorted() {
		isChild := p.parent.PID == value || p.tracedFrom != nil && p.tracedFrom.PID == value
		if filter == all || filter == byParent && isChild {
			list = binary.LittleEndian.AppendUint32(list, uint32(p.PID))
		}
	}
	return cut(buffer, list, 4)
}

func (k *Kernel) pidInfo(pid, flavor, arg int, buffer []byte) (int, error) {
	const listDescriptors, task, vnodePaths, executablePath, uniqueIdentifiers = 1, 4, 9, 11, 17
	p, err := k.running(pid)
	if flavor == uniqueIdentifiers { // anyone may ask, and with an argument about the dead too
		if arg != 0 {
			p = k.processes[pid]
		}
		if p == nil {
			return 0, syscall.ESRCH
		}
		return whole(buffer, encode(k, func(ids *identifiers) {
			ids.Unique, ids.ParentUnique, ids.Version, ids.FirstParentVersion = p.unique, p.parentUnique, p.version, p.firstParentVersion
		}))
	}
	if flavor == executablePath && err == nil { // anyone may ask, and the answer has no length
		putString(buffer, p.args[0])
		return 0, nil
	}
	if err == nil {
		err = k.mayInspect(p)
	}
	switch {
	case err != nil:
		return 0, err
	case flavor == task:
		return whole(buffer, encode(k, func(t *taskInfo) { t.Runnable = p.runnableThreads }))
	case flavor == vnodePaths:
		return whole(buffer, encode(k, func(d *directories) { putString(d.Current[:], p.directory) }))
	case flavor != listDescriptors:
		return 0, syscall.EINVAL
	}
	types := map[fileKind]uint32{vnodeFile: 1, tcpFile: 2, udpFile: 2, unixFile: 2, pipeFile: 6}
	var list []byte
	for _, fd := range slices.Sorted(maps.Keys(p.files)) {
		list = append(list, encode(k, func(d *descriptor) { d.Number, d.Type = int32(fd), types[p.files[fd].kind] })...)
	}
	return cut(buffer, list, 8)
}

// usage trusts the caller with the size of the buffer, as the kernel does, and so panics where that would corrupt memory.
func (k *Kernel) usage(pid, version int, buffer []byte) error {
	p := k.processes[pid]
	switch {
	case p == nil:
		return syscall.ESRCH
	case k.mayInspect(p) != nil:
		return syscall.EPERM
	case version != 1 && version != 4:
		return syscall.EINVAL
	}
	answer := encode(k, func(u *usage) {
		u.User, u.System, u.Started, u.exited = k.ticks(p.user), k.ticks(p.system), k.ticks(p.startedAwake), 0
		u.resident, u.Footprint = p.resident, p.resident+p.compressed // a zombie keeps the figures of its exit
		u.ChildUser, u.ChildSystem, u.ChildElapsed = k.ticks(p.childUser), k.ticks(p.childSystem), k.ticks(p.childAwake)
	})
	if version == 4 {
		answer = slices.Concat(answer, encode(k, func(u *laterUsage) { u.LogicalWrites = p.logicalWrites }))
	}
	copy(buffer[:len(answer):len(buffer)], answer)
	return nil
}

func (k *Kernel) descriptorInfo(pid, flavor, fd int, buffer []byte) (int, error) {
	const vnode, vnodeWithPath, socket, pipe = 1, 2, 3, 6
	p, err := k.running(pid)
	if err == nil {
		err = k.mayInspect(p)
	}
	if err != nil {
		return 0, err
	}
	switch file := p.files[fd]; {
	case file == nil:
		return 0, syscall.EBADF
	case flavor == socket && (file.kind == tcpFile || file.kind == udpFile || file.kind == unixFile):
		return whole(buffer, k.socketInfo(file))
	case flavor == socket:
		return 0, syscall.ENOTSOCK
	case flavor == pipe && file.kind == pipeFile:
		return whole(buffer, k.pipeInfo(file))
	case file.kind != vnodeFile || flavor != vnode && flavor != vnodeWithPath:
		return 0, syscall.EBADF
	case file.revoked:
		return 0, syscall.ENOENT
	case flavor == vnode:
		return whole(buffer, encode(k, func(d *vnodeDescriptor) {
			d.Vnode.Mode, d.Vnode.Device = file.mode, file.device
			d.Vnode.Inode = file.inode
			d.File.Flags, d.File.Offset = file.openFlags(), file.offset
		}))
	default:
		return whole(buffer, encode(k, func(d *pathDescriptor) { putString(d.Path[:], file.path) }))
	}
}

func (f *File) peerHandle() uint64 {
	if f.peer == nil {
		return 0
	}
	return f.peer.handle
}

func (k *Kernel) pipeInfo(file *File) []byte {
	const endOfFile, draining = 0x80, 0x2000
	return encode(k, func(d *pipeDescriptor) {
		if d.Handle, d.Peer, d.Status = file.handle, file.peerHandle(), 0; file.peerClosed {
			d.Status = endOfFile | draining
		}
	})
}

func (k *Kernel) socketInfo(file *File) []byte {
	const (
		stream, acceptsConnections                         = 1, 0x2
		kindIP, kindTCP, kindUnix                          = 1, 2, 3
		connected, cannotSend, cannotReceive, disconnected = 0x2, 0x10, 0x20, 0x2000
	)
	head := encode(k, func(d *socketDescriptor) {
		d.Handle, d.Type, d.Kind, d.Options, d.State = file.handle, stream, kindTCP, 0, connected
		if file.kind == unixFile {
			d.Kind = kindUnix
		}
		if file.kind == udpFile {
			d.Kind = kindIP
		}
		switch {
		case file.listening:
			d.Options, d.State = acceptsConnections, 0
		case file.peerClosed && file.kind == unixFile:
			d.State = disconnected | cannotSend | cannotReceive
		case file.peerClosed: // a FIN, which could as well be a shutdown
			d.State |= cannotReceive
		}
	})
	union := encode(k, func(u *unixInfo) {
		u.Peer, u.Address, u.PeerAddress = file.peerHandle(), unixAddress(file), unixAddress(file.peer)
	})
	if file.kind == tcpFile || file.kind == udpFile { // in_sockinfo is the start of tcp_sockinfo
		clear(union)
		copy(union, k.tcpInfo(file))
	}
	return slices.Concat(head, union)
}

// unixAddress is a sockaddr_un whose length leaves out the NUL, with something else behind it.
func unixAddress(file *File) (address [255]byte) {
	const familyUnix = 1
	if file != nil && file.path != "" {
		copy(address[:], slices.Concat([]byte{byte(2 + len(file.path)), familyUnix}, []byte(file.path), []byte{noise}))
	}
	return address
}

func (k *Kernel) tcpInfo(file *File) []byte {
	const listening, established, closeWait, finWait2, ipv4, ipv6 = 1, 4, 5, 9, 1, 2
	put := func(address netip.AddrPort) (ip [16]byte, port [4]byte) {
		raw := address.Addr().AsSlice()
		copy(ip[len(ip)-len(raw):], raw)
		binary.BigEndian.PutUint16(port[:], address.Port())
		return ip, port
	}
	return encode(k, func(t *tcpInfo) {
		t.Local, t.LocalPort = put(file.local)
		t.Remote, t.RemotePort = put(file.remote)
		if t.Versions = ipv6; file.local.Addr().Is4() {
			t.Versions = ipv4
		} else if file.dualStack {
			t.Versions = ipv4 | ipv6
		}
		if t.State = established; file.listening {
			t.State = listening
		} else if file.peerClosed || file.peer != nil && file.peer.halfClosed {
			t.State = closeWait
		} else if file.halfClosed {
			t.State = finWait2
		}
	})
}
