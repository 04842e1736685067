package simulated

import (
	"testing"
	"unsafe"
)

// The sizes are those of xnu's own static assertions and *_SIZE macros. A member too many or too few changes one.
func TestStructuresHaveTheKernelsSizes(t *testing.T) {
	for name, sizes := range map[string][2]uintptr{
		"extern_proc":             {unsafe.Sizeof(externProc{}), 296},
		"kinfo_proc":              {unsafe.Sizeof(kinfoProc{}), 648},
		"proc_uniqidentifierinfo": {unsafe.Sizeof(identifiers{}), 56},
		"rusage_info_v1":          {unsafe.Sizeof(usage{}), 144},
		"audit_token_t":           {unsafe.Sizeof(auditToken{}), 32},
		"vnode_fdinfo":            {unsafe.Sizeof(vnodeDescriptor{}), 176},
		"vnode_fdinfowithpath":    {unsafe.Sizeof(pathDescriptor{}), 1200},
		"proc_vnodepathinfo":      {unsafe.Sizeof(directories{}), 2352},
		"pipe_fdinfo":             {unsafe.Sizeof(pipeDescriptor{}), 184},
		"socket_fdinfo":           {unsafe.Sizeof(socketDescriptor{}) + unsafe.Sizeof(unixInfo{}), 792},
		"tcp_sockinfo":            {unsafe.Sizeof(tcpInfo{}), 120},
		"xinpgen":                 {unsafe.Sizeof(tableEdge{}), 24},
		"xsockstat_n":             {unsafe.Sizeof(statisticsRecord{}), 136},
	} {
		if sizes[0] != sizes[1] {
			t.Errorf("%s has %d bytes, want %d", name, sizes[0], sizes[1])
		}
	}
}
