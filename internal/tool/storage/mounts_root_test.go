//go:build linux && root

package storage

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// inPrivateMounts starts a shell in a mount namespace of its own. It returns the shell's pid once the script has run.
func inPrivateMounts(t *testing.T, script string, args ...string) int {
	shell := exec.Command("unshare", append([]string{"--mount", "sh", "-ec", script + "; echo; exec cat", "sh"}, args...)...)
	shell.Stderr = os.Stderr
	stdin, err := shell.StdinPipe()
	must(t, err)
	stdout, err := shell.StdoutPipe()
	must(t, errors.Join(err, shell.Start()))
	t.Cleanup(func() { must(t, errors.Join(stdin.Close(), shell.Wait())) })
	_, err = stdout.Read(make([]byte, 1))
	must(t, err)
	return shell.Process.Pid
}

func TestAPathCanLeadAContainerToAnotherFolder(t *testing.T) {
	root := t.TempDir()
	for _, folder := range []string{"covered/below", "shared"} {
		must(t, os.MkdirAll(root+"/"+folder, 0o755))
	}
	must(t, os.Symlink(root+"/covered", root+"/link-to-covered"))
	must(t, os.Symlink("covered/../shared", root+"/link-to-shared"))
	must(t, os.Symlink(root+"/shared", root+"/covered/state"))
	pid := inPrivateMounts(t, `mount -t tmpfs none "$1/covered"; mount --bind "$1/shared" "$1/shared"
		cd "$1/covered"; mkdir volume; mount --bind ../shared volume; ln -s "$PWD/volume" state`, root)
	for folder, want := range map[string]bool{
		"covered": true, "covered/below": true, "shared": false, "missing": false,
		"link-to-covered": true, "link-to-shared": false, "covered/state": false,
	} {
		if got := (Folder{Path: root + "/" + folder}).IsAnotherFor(pid); got != want {
			t.Errorf("%s: got %t", folder, got)
		}
	}
	const noSuchPID = 1<<22 + 1
	if (Folder{Path: root}).IsAnotherFor(noSuchPID) {
		t.Error("a process that has gone is taken for a container's")
	}
}

func TestAFileThatIsOpenBelowAnOverlayDoesNotPassForClosed(t *testing.T) {
	root := t.TempDir()
	pid := inPrivateMounts(t, `mount -t tmpfs none "$1"; cd "$1"; mkdir lower upper work merged; exec 3>lower/log
		mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work merged`, root)
	inside := fmt.Sprintf("/proc/%d/root%s", pid, root)
	if isOpen, err := (Folder{Path: inside + "/lower"}).HasWriter("log"); !isOpen || err != nil {
		t.Errorf("below the overlay: %t, %v", isOpen, err)
	}
	if isOpen, err := (Folder{Path: inside + "/merged"}).HasWriter("log"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("through the overlay: %t, %v", isOpen, err)
	}
}
