package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeOld(t *testing.T, path string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte("precious"), 0o600))
	check(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
}

func assertUnchanged(t *testing.T, path string) {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	info, err := os.Stat(path)
	check(t, err)
	if string(content) != "precious" || info.ModTime().Unix() != 1 {
		t.Errorf("%s holds %q since %v", path, content, info.ModTime())
	}
}

// tryEverything returns the error of each operation on the file.
func tryEverything(folder Folder, name string) map[string]error {
	results := map[string]error{}
	results["Load"] = folder.Load(func(string) bool { return true }, 100, func(file File) { results["the loaded file"] = file.Err })
	_, _, results["Open"] = folder.Open(name)
	_, _, results["OpenToAppend"] = folder.OpenToAppend(name)
	results["CreateOnce"] = folder.CreateOnce(name, nil, OutlastsPowerCut)
	results["Touch"] = folder.Touch(name)
	results["Replace"] = folder.Replace(name, nil, OutlastsPowerCut)
	results["Rename"] = folder.Rename(name, "other")
	results["Remove"] = folder.Remove(name)
	folder.Prune(time.Hour, func(string) bool { return false })
	return results
}

func TestNoOperationFollowsALinkInPlaceOfAFolder(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	writeOld(t, dir+"/file")
	writeOld(t, outside+"/file")
	check(t, os.Symlink(outside, dir+"/out"))
	check(t, os.Symlink(".", dir+"/back"))
	for _, link := range []string{"out", "back"} {
		for operation, err := range tryEverything(At(dir).Sub(link), "file") {
			if !errors.Is(err, ErrLink) {
				t.Errorf("%s through %s: %v", operation, link, err)
			}
		}
		assertUnchanged(t, filepath.Join(dir, link, "file"))
	}
}

func TestNoOperationFollowsALinkInPlaceOfAFile(t *testing.T) {
	dir, target := t.TempDir(), t.TempDir()+"/target"
	writeOld(t, target)
	check(t, os.Symlink(target, dir+"/file"))
	results := tryEverything(At(dir), "file")
	for _, operation := range []string{"the loaded file", "Open", "OpenToAppend"} {
		if !errors.Is(results[operation], ErrLink) {
			t.Errorf("%s: %v", operation, results[operation])
		}
	}
	if !errors.Is(results["CreateOnce"], fs.ErrExist) {
		t.Errorf("CreateOnce: %v", results["CreateOnce"])
	}
	assertUnchanged(t, target)
}

func TestTheStateFolderItselfMayBeOnesOwnLink(t *testing.T) {
	target, link := t.TempDir(), t.TempDir()+"/state"
	check(t, os.Symlink(target, link))
	check(t, At(link).Sub("runs").Replace("file", nil, OutlastsReaperd))
	_, err := os.Stat(target + "/runs/file")
	check(t, err)
}

func TestPruneKeepsWhatIsRecentOrNamed(t *testing.T) {
	dir := t.TempDir()
	writeOld(t, dir+"/old")
	writeOld(t, dir+"/named")
	writeOld(t, dir+"/touched")
	check(t, At(dir).Touch("touched"))
	At(dir).Prune(time.Hour, func(name string) bool { return name == "named" })
	left, err := fs.Glob(os.DirFS(dir), "*")
	check(t, err)
	if !slices.Equal(left, []string{"named", "touched"}) {
		t.Errorf("left: %v", left)
	}
}

func TestAFailedWriteOfARunRecordIsTriedAgain(t *testing.T) {
	dir := t.TempDir()
	writeOld(t, dir+"/runs")
	records := OpenRuns(dir, "boot-a")
	first := map[string][]byte{"unchanged": []byte("a"), "changed": []byte("b"), "over": []byte("c")}
	if err := records.Save(first); err == nil {
		t.Fatal("a file in place of the folder made no error")
	}
	check(t, os.Remove(dir+"/runs"))
	check(t, records.Save(map[string][]byte{"changed": []byte("newer"), "over": nil}))

	var stored []string
	check(t, records.Load(func(record []byte, _ time.Duration) error {
		stored = append(stored, string(record))
		return nil
	}, false))
	if !slices.Equal(stored, []string{"newer", "a"}) {
		t.Errorf("stored: %q", stored)
	}
}

func TestAClaimHoldsOthersBackUntilItRunsOut(t *testing.T) {
	dir := t.TempDir()
	ours, theirs := OpenClaims(dir, "boot-a"), OpenClaims(dir, "boot-a")
	if !ours.Take(cli, time.Hour) || theirs.Take(cli, time.Hour) {
		t.Error("the first claim must succeed, and the second fail")
	}
	writeOld(t, ours.folder.Path(ours.name(cli)))
	if !theirs.Take(cli, time.Hour) || ours.Take(cli, time.Hour) {
		t.Error("an old claim must be taken over, and then hold again")
	}
	theirs.Release(cli)
	if !ours.Take(cli, time.Hour) {
		t.Error("a released claim still holds")
	}
}

func TestReplaceAllWritesTheOtherFilesWhenOneFails(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "b"), 0o700))
	err := At(dir).ReplaceAll(map[string][]byte{"a": []byte("a"), "b": []byte("b"), "c": []byte("c")}, OutlastsPowerCut)
	if err == nil {
		t.Error("a folder was replaced by a file")
	}
	for _, name := range []string{"a", "c"} {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil || string(content) != name {
			t.Errorf("%s holds %q: %v", name, content, err)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 3 {
		t.Errorf("a draft is left: %v", entries)
	}
}
