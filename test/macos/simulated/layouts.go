package simulated

import (
	"reflect"
	"unsafe"
)

// These are the kernel's structures, member by member. No offset is written down: Go aligns members as C does on both
// of the Mac's architectures, which are little-endian like every host that the tests run on.
//
// An exported member is one that reaperd depends on. An unexported one is filled in to catch a reader that takes it for
// its neighbour, and a blank one holds noise.

type timeval struct {
	Seconds      int64
	Microseconds int32
}

// externProc is extern_proc of sys/proc.h.
type externProc struct {
	Start     timeval
	_         [2]uint64 // address space, signal actions
	Flags     int32
	Status    int8
	PID       int32
	oldParent int32
	_         int32       // dup's result
	_         [2]uint64   // stack, exiting thread
	_         [5]int32    // debugger, sigwait, three of the scheduler's
	_         [2]uint64   // wait channel and message
	_         [2]uint32   // time swapped out and asleep
	_         [3][2]int64 // the alarm's interval and value, real time
	_         [3]uint64   // clock ticks
	_         int32       // trace flags
	_         uint64      // trace vnode
	_         int32       // pending signals
	_         uint64      // text vnode
	_         [2]uint32   // hold count, signal mask
	Ignored   uint32
	Caught    uint32
	_         [3]uint8 // priorities, nice
	Command   [17]byte
	_         [2]uint64 // group, u-area
	_         [2]uint16 // exit status, accounting flags
	_         uint64    // usage
}

// kinfoProc is kinfo_proc of sys/sysctl.h.
type kinfoProc struct {
	Proc     externProc
	_        [2]uint64 // process, session
	_        [72]byte  // pcred: lock
	_        uint64    // pcred: pointer to the ucred
	RealUID  uint32
	savedUID uint32
	_        [4]uint32 // pcred: groups, references, padding
	_        int32     // ucred: references
	UID      uint32
	_        [17]uint32 // ucred: groups and their count
	_        [8]uint64  // vmspace
	Parent   int32
	Group    int32
	_        [3]int32 // job count, terminal, its group
	_        uint64   // the terminal's session
	_        [8]byte  // wait message
	_        [4]int32 // text size, three shorts and padding, flags
	_        [12]byte // login name
	_        [4]int32 // spare
}

// identifiers is proc_uniqidentifierinfo of sys/proc_info_private.h.
type identifiers struct {
	_                  [16]byte // the executable's UUID
	Unique             uint64
	ParentUnique       uint64
	Version            int32
	FirstParentVersion int32
	_                  [2]uint64
}

// usage is rusage_info_v1 of sys/resource.h.
type usage struct {
	_                      [16]byte // the executable's UUID
	User, System           uint64
	_                      [4]uint64 // two kinds of wake-up, page-ins, wired size
	resident               uint64
	Footprint              uint64
	Started                uint64
	exited                 uint64
	ChildUser, ChildSystem uint64
	_                      [3]uint64 // the children's wake-ups and page-ins
	ChildElapsed           uint64
}

// laterUsage is what rusage_info_v4 adds to rusage_info_v1.
type laterUsage struct {
	_             [2]uint64 // bytes read from and written to the disk
	_             [7]uint64 // CPU time by quality of service
	_             [2]uint64 // system time billed and serviced
	LogicalWrites uint64
	_             [7]uint64 // largest footprints, instructions, cycles, energy, runnable time
}

// taskInfo is proc_taskinfo.
type taskInfo struct {
	_        [6]uint64 // memory sizes, CPU times
	_        [9]int32  // policy, faults, messages, system calls, context switches
	_        int32     // threads
	Runnable int32
	_        int32 // priority
}

// auditToken is audit_token_t, as the kernel fills it for a process.
type auditToken struct {
	_       [5]uint32 // the audit, effective and real users and groups
	PID     int32
	_       int32 // audit session
	Version int32
}

// attributeList is attrlist of sys/attr.h.
type attributeList struct {
	Groups uint16
	_      uint16
	Common uint32
	others [4]uint32 // of the volume, directory, file and fork
}

// pathAttribute is what getattrlist answers when it is asked for the path alone.
type pathAttribute struct {
	length     uint32
	Offset     int32 // from this member to the path
	pathLength uint32
}

// The descriptors, of sys/proc_info.h.

type descriptor struct {
	Number int32
	Type   uint32
}

type fileInfo struct {
	Flags  uint32
	_      uint32 // status
	Offset int64
	_      [2]uint32 // type, guard flags
}

// fileStat is vinfo_stat, where reaperd has no use for it.
type fileStat struct{ _ [17]uint64 }

type vnodeInfo struct {
	_      uint32 // the containing device
	Mode   uint16
	_      uint16 // links
	Inode  uint64
	_      [2]uint32   // owner, group
	_      [4][2]int64 // times
	_      [2]int64    // size, blocks
	_      [3]uint32   // block size, flags, generation
	Device uint32
	_      [2]int64 // spare
	_      [4]int32 // type, padding, file system
}

type vnodeDescriptor struct {
	File  fileInfo
	Vnode vnodeInfo
}

type pathDescriptor struct {
	_    fileInfo
	_    vnodeInfo
	Path [1024]byte
}

type directories struct {
	_       vnodeInfo
	Current [1024]byte
	_       vnodeInfo
	_       [1024]byte // the root directory
}

type pipeDescriptor struct {
	_            fileInfo
	_            fileStat
	Handle, Peer uint64
	Status       int32
	_            int32
}

// socketDescriptor is socket_fdinfo up to the union that ends it.
type socketDescriptor struct {
	_       fileInfo
	_       fileStat
	Handle  uint64
	_       uint64 // protocol control block
	Type    int32
	_       [2]int32 // protocol, family
	Options int16
	_       int16 // linger
	State   int16
	_       [5]int16     // three queue lengths, timeout, error
	_       uint32       // out-of-band mark
	_       [2][6]uint32 // the two buffers
	Kind    int32
	_       uint32
}

type tcpInfo struct {
	RemotePort, LocalPort [4]byte
	_                     uint64    // generation
	_                     [2]uint32 // flags, flow
	Versions              uint8
	_                     uint8 // time to live
	_                     uint32
	Remote, Local         [16]byte
	_                     uint8    // type of service
	_                     [3]int32 // IPv6 options
	State                 int32
	_                     [7]int32 // timers, segment size, flags, reserved
	_                     uint64   // control block
}

// unixInfo is the largest member of the union.
type unixInfo struct {
	Peer                 uint64
	_                    uint64 // the peer's control block
	Address, PeerAddress [255]byte
}

// The TCP table, of netinet/in_pcb.h and sys/socketvar.h.

type tableEdge struct {
	Length uint32
	_      uint32    // count
	_      [2]uint64 // generations
}

type recordHead struct{ Length, Kind uint32 }

type socketRecord struct {
	_      recordHead
	Handle uint64
	_      [48]byte
	owner  uint32 // not among Fields: the reader believes it only if the socket's holder agrees
	_      [36]byte
}

type statisticsRecord struct {
	_        recordHead
	_        uint64 // packets
	Received uint64
	_        uint64       // packets
	sent     uint64       // with the headers of every packet that carries no data
	unused   [3][4]uint64 // the rows that older versions keep for other classes of traffic
}

// tcpRecord is xtcpcb_n of netinet/tcp_var.h, which is packed to four bytes.
type tcpRecord struct {
	_               recordHead
	_               [11]uint32 // queue, timers, state, flags, the oldest byte that is not acknowledged
	HighestSequence uint32
	_               [4]uint32
	InitialSequence uint32
	_               [32]uint32
}

var layouts = []reflect.Type{
	reflect.TypeFor[kinfoProc](), reflect.TypeFor[identifiers](), reflect.TypeFor[usage](), reflect.TypeFor[auditToken](),
	reflect.TypeFor[descriptor](), reflect.TypeFor[vnodeDescriptor](), reflect.TypeFor[pathDescriptor](),
	reflect.TypeFor[directories](), reflect.TypeFor[pipeDescriptor](), reflect.TypeFor[socketDescriptor](),
	reflect.TypeFor[tcpInfo](), reflect.TypeFor[unixInfo](), reflect.TypeFor[tableEdge](), reflect.TypeFor[recordHead](),
	reflect.TypeFor[socketRecord](), reflect.TypeFor[statisticsRecord](), reflect.TypeFor[attributeList](),
	reflect.TypeFor[tcpRecord](), reflect.TypeFor[pathAttribute](), reflect.TypeFor[laterUsage](), reflect.TypeFor[taskInfo](),
}

// Fields names every member of a kernel structure that reaperd depends on.
func Fields() []string {
	var names []string
	for _, layout := range layouts {
		eachField(layout, layout.Name(), 0, func(name string, _, _ int) { names = append(names, name) })
	}
	return names
}

func eachField(t reflect.Type, name string, offset int, visit func(name string, offset, size int)) {
	if t.Kind() != reflect.Struct {
		visit(name, offset, int(t.Size()))
		return
	}
	for field := range t.Fields() {
		if field.IsExported() {
			eachField(field.Type, name+"."+field.Name, offset+int(field.Offset), visit)
		}
	}
}

const noise = 0xA5

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// encode returns the bytes of a structure that fill has been given full of noise, so that no wrong offset reads a
// harmless zero.
func encode[T any](k *Kernel, fill func(*T)) []byte {
	value := new(T)
	raw := bytesOf(value)
	for i := range raw {
		raw[i] = noise
	}
	fill(value)
	k.misplace(reflect.TypeFor[T](), raw)
	return raw
}

func decode[T any](k *Kernel, raw []byte) (value T, whole bool) {
	copy(bytesOf(&value), raw)
	k.misplace(reflect.TypeFor[T](), bytesOf(&value))
	return value, len(raw) == len(bytesOf(&value))
}

// misplace moves the chosen field on by one byte, within its own room.
func (k *Kernel) misplace(layout reflect.Type, raw []byte) {
	if k.options.Misplace == "" {
		return
	}
	eachField(layout, layout.Name(), 0, func(name string, offset, size int) {
		if field := raw[offset : offset+size]; name == k.options.Misplace {
			copy(field, append([]byte{^field[0]}, field...))
		}
	})
}

// putString ends the text with a NUL where there is room, and keeps the tail of one that is too long.
func putString(field []byte, text string) {
	clear(field)
	copy(field, text[max(0, len(text)-len(field)+1):])
}
