//go:build root

package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// The kernel is the judge: a shell that runs as the user says what they can find, list and read.
func TestAUserIsShownExactlyWhatTheKernelWouldShowThem(t *testing.T) {
	account, err := user.Lookup("nobody")
	must(t, err)
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	must(t, errors.Join(uidErr, gidErr))

	root, random := openFolder(t), rand.New(rand.NewPCG(1, 2))
	owners := [][2]int{{0, 0}, {0, gid}, {uid, 0}}
	var keys []string
	for i := range 150 {
		top := strconv.Itoa(i)
		write(t, root+"/"+top+"/inner/file", "{}")
		must(t, os.Symlink(top+"/inner/../inner", root+"/link"+top))
		for _, path := range []string{top + "/inner/file", top + "/inner", top} {
			owner := owners[random.IntN(len(owners))]
			mode := fs.FileMode(random.IntN(0o1000) | random.IntN(0o1000))
			must(t, errors.Join(os.Chown(root+"/"+path, owner[0], owner[1]), os.Chmod(root+"/"+path, mode)))
		}
		keys = append(keys, top+"/inner", "link"+top)
	}

	shell := exec.Command("sh", "-c", `for folder; do
		test -e "$folder/file" && echo "find $folder"
		test -r "$folder/." && echo "list $folder"
		test -r "$folder/file" && echo "read $folder"
	done; true`, "sh")
	shell.Args, shell.Dir = append(shell.Args, keys...), root
	shell.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	output, err := shell.Output()
	must(t, err)
	allowed := strings.Split(string(output), "\n")
	if len(allowed) < len(keys)/2 || len(allowed) > 5*len(keys)/2 {
		t.Fatalf("the kernel allows %d of %d, which tests little", len(allowed), 3*len(keys))
	}

	folder := Folder{Path: root, UID: uint32(uid)}
	for _, key := range keys {
		_, findErr := folder.Stat(key + "/file")
		_, listErr := folder.List(key)
		_, _, readErr := ReadFields[named](folder, key+"/file")
		for what, err := range map[string]error{"find": findErr, "list": listErr, "read": readErr} {
			if want := slices.Contains(allowed, fmt.Sprint(what, " ", key)); want != (err == nil) {
				t.Errorf("%s %s: the kernel says %t, and reaperd %v", what, key, want, err)
			}
		}
	}
}
