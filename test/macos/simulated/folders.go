package simulated

import (
	"slices"
	"strings"
	"syscall"
)

// Getattrlist implements xnu.Kernel for the one attribute ATTR_CMN_FULLPATH. The folders that exist are the working
// directories of all processes so far, and those above them. As on APFS, any case finds one.
func (k *Kernel) Getattrlist(path string, request, buffer []byte) error {
	defer k.lock()()
	if list, whole := decode[attributeList](k, request); !whole || list.Groups != 5 || list.Common != 1<<27 || list.others != [4]uint32{} {
		return syscall.EINVAL
	}
	for _, folder := range k.folders {
		if len(folder) < len(path) || !strings.EqualFold((folder + "/")[:len(path)+1], path+"/") {
			continue
		}
		text := []byte(folder[:len(path)] + "\x00")
		copy(buffer, slices.Concat(encode(k, func(a *pathAttribute) {
			a.length, a.Offset, a.pathLength = uint32(12+(len(text)+3)&^3), 8, uint32(len(text))
		}), text))
		return nil
	}
	return syscall.ENOENT
}
