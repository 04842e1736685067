package simulated

import (
	"maps"
	"net/netip"
	"os"
	"slices"
	"syscall"
)

type fileKind int

const (
	vnodeFile fileKind = iota
	pipeFile
	tcpFile
	udpFile
	unixFile
)

const (
	nullDevice     = 3<<24 | 2
	terminalDevice = 16<<24 | 1
	backlog        = 128
)

// File is an open file, pipe end or socket. It closes when the last process that holds it lets go.
type File struct {
	kernel *Kernel
	kind   fileKind
	handle uint64
	maker  *Process // the first that held it
	// peer is the other end. It is nil again once that has closed, and then peerClosed is set.
	peer       *File
	peerClosed bool

	path      string // of a vnode, or the address of a Unix socket
	mode      uint16
	device    uint32
	revoked   bool
	readOnly  bool
	writeOnly bool
	offset    int64
	inode     uint64

	listening, dualStack bool
	halfClosed           bool
	local, remote        netip.AddrPort
	unaccepted           int
	received, sent       uint64
	keepAlives           uint64
}

func (k *Kernel) newFile(file File) *File {
	defer k.lock()()
	k.lastHandle++
	file.kernel, file.handle = k, k.lastHandle*0x9E3779B97F4A7C15 // handles are hashes, and use all 64 bits
	return &file
}

func (k *Kernel) newPair(one, other File) (a, b *File) {
	a, b = k.newFile(one), k.newFile(other)
	a.peer, b.peer = b, a
	return a, b
}

// Pipe returns the ends of a new pipe.
func (k *Kernel) Pipe() (read, write *File) {
	return k.newPair(File{kind: pipeFile}, File{kind: pipeFile})
}

// SocketPair returns two connected Unix sockets with no name, which is what Node gives a child for a pipe.
func (k *Kernel) SocketPair() (one, other *File) {
	return k.newPair(File{kind: unixFile}, File{kind: unixFile})
}

// Open returns a regular file, or the null device.
func (k *Kernel) Open(path string) *File {
	if path == os.DevNull {
		return k.newFile(File{path: path, mode: syscall.S_IFCHR | 0o666, device: nullDevice})
	}
	return k.newFile(File{path: path, mode: syscall.S_IFREG | 0o644})
}

// OpenToRead returns a regular file that has been read up to the offset.
func (k *Kernel) OpenToRead(path string, offset int64) *File {
	return k.newFile(File{path: path, mode: syscall.S_IFREG | 0o644, readOnly: true, offset: offset})
}

// NamedPipe returns the ends of a new FIFO.
func (k *Kernel) NamedPipe(inode uint64) (read, write *File) {
	const mode = syscall.S_IFIFO | 0o644
	return k.newFile(File{mode: mode, inode: inode, readOnly: true}), k.newFile(File{mode: mode, inode: inode, writeOnly: true})
}

func (f *File) openFlags() uint32 {
	const forReading, forWriting = 0x1, 0x2
	if f.readOnly {
		return forReading
	}
	if f.writeOnly {
		return forWriting
	}
	return forReading | forWriting
}

// Write moves the file's offset on, as a read or a write by any of its holders does.
func (f *File) Write(bytes int64) {
	defer f.kernel.lock()()
	f.offset += bytes
}

// Save counts what the process writes to a file that it closes at once.
func (p *Process) Save(bytes uint64) {
	defer p.kernel.lock()()
	p.logicalWrites += bytes
}

// Terminal returns the end of a pseudo-terminal that a shell holds.
func (k *Kernel) Terminal() *File {
	return k.newFile(File{path: "/dev/ttys001", mode: syscall.S_IFCHR | 0o620, device: terminalDevice})
}

// Revoke does to a terminal what the exit of its session's leader does, as when its window is closed.
func (f *File) Revoke() {
	defer f.kernel.lock()()
	f.revoked = true
}

// Listen returns a TCP listener. Port 0 picks a free one, and "[::]" takes IPv4 as well.
func (k *Kernel) Listen(address string) *File {
	local := netip.MustParseAddrPort(address)
	if local.Port() == 0 {
		local = k.freePort(local.Addr())
	}
	return k.newFile(File{kind: tcpFile, listening: true, local: local, dualStack: local.Addr() == netip.IPv6Unspecified()})
}

func (k *Kernel) freePort(ip netip.Addr) netip.AddrPort {
	defer k.lock()()
	k.lastPort++
	return netip.AddrPortFrom(ip, uint16(k.lastPort))
}

// Address returns the local address of a TCP socket.
func (f *File) Address() netip.AddrPort { return f.local }

// ListenUnix returns a Unix listener.
func (k *Kernel) ListenUnix(path string) *File {
	return k.newFile(File{kind: unixFile, listening: true, path: path})
}

// Accept returns both ends of a new connection to the listener.
func (f *File) Accept() (client, server *File) {
	if f.kind == unixFile {
		return f.kernel.newPair(File{kind: unixFile}, File{kind: unixFile, path: f.path})
	}
	to := f.local
	if to.Addr().IsUnspecified() {
		to = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), to.Port())
	}
	from := f.kernel.freePort(to.Addr())
	return f.kernel.newPair(File{kind: tcpFile, local: from, remote: to}, File{kind: tcpFile, local: to, remote: from})
}

// ConnectOut returns a connection to another host.
func (k *Kernel) ConnectOut(address string) *File {
	local := k.freePort(netip.AddrFrom4([4]byte{192, 0, 2, 7}))
	return k.newFile(File{kind: tcpFile, local: local, remote: netip.MustParseAddrPort(address)})
}

// ConnectUDP returns a UDP socket that is connected to another host.
func (k *Kernel) ConnectUDP(address string) *File {
	file := k.ConnectOut(address)
	file.kind = udpFile
	return file
}

// ShutDown closes the sending side of a TCP connection.
func (f *File) ShutDown() {
	defer f.kernel.lock()()
	f.halfClosed = true
}

// Transfer counts bytes of data on a connection.
func (f *File) Transfer(sent, received uint64) {
	defer f.kernel.lock()()
	f.sent, f.received = f.sent+sent, f.received+received
}

// KeepAlive sends one keep-alive packet, which macOS 12 to 14 add to the bytes that the socket has sent.
func (f *File) KeepAlive() {
	defer f.kernel.lock()()
	f.keepAlives++
}

// FillBacklog leaves a listener as it is when its owner has long stopped accepting.
func (f *File) FillBacklog() {
	defer f.kernel.lock()()
	f.unaccepted = backlog
}

// Hold gives the process descriptors for the files, from 3 up, and returns the last.
func (p *Process) Hold(files ...*File) (fd int) {
	defer p.kernel.lock()()
	fd = 3
	for _, file := range files {
		for p.files[fd] != nil {
			fd++
		}
		p.take(fd, file)
	}
	return fd
}

func (p *Process) take(fd int, file *File) {
	p.files[fd] = file
	if file.maker == nil {
		file.maker = p
	}
}

// Close closes every descriptor that the process has for the file.
func (p *Process) Close(file *File) {
	defer p.kernel.lock()()
	maps.DeleteFunc(p.files, func(_ int, held *File) bool { return held == file })
	p.kernel.release(file)
}

func (k *Kernel) release(file *File) {
	if file.peer != nil && !slices.Contains(k.openFiles(), file) {
		file.peer.peer, file.peer.peerClosed = nil, true
	}
}

func (k *Kernel) openFiles() []*File {
	var files []*File
	seen := map[*File]bool{}
	for _, p := range k.processes {
		for _, file := range p.files {
			if !seen[file] {
				seen[file], files = true, append(files, file)
			}
		}
	}
	return files
}

// NullDevice implements xnu.Kernel.
func (*Kernel) NullDevice() (uint32, error) { return nullDevice, nil }

// Dial implements xnu.Kernel. A full queue drops the SYN, so that the attempt times out and is not refused.
func (k *Kernel) Dial(address netip.AddrPort) (answered bool, err error) {
	defer k.lock()()
	k.dials++
	for _, file := range k.openFiles() {
		ip := file.local.Addr()
		sameFamily := file.dualStack || ip.Is4() == address.Addr().Is4()
		if !file.listening || file.local.Port() != address.Port() || ip != address.Addr() && (!ip.IsUnspecified() || !sameFamily) {
			continue
		}
		if file.unaccepted >= backlog {
			return false, os.ErrDeadlineExceeded
		}
		return true, nil
	}
	return false, nil
}
