package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
)

var start = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func action(pid int) report.Action {
	return report.Action{
		Version: report.ActionVersion, Time: start.Add(time.Duration(pid) * time.Second), Action: "terminate", Outcome: report.Ended,
		Subject: report.Subject{PID: pid, Stack: "line\nbreak \x1b[2J"}, Proof: "adopted by pid 1",
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, dir string) Log {
	t.Helper()
	log, err := Read(dir, time.Time{})
	must(t, err)
	return log
}

func expectLog(t *testing.T, got Log, torn int, pids ...int) {
	t.Helper()
	want := Log{Torn: torn}
	for _, pid := range pids {
		want.Actions = append(want.Actions, action(pid))
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func stat(t *testing.T, path ...string) fs.FileInfo {
	t.Helper()
	info, err := os.Stat(filepath.Join(path...))
	must(t, err)
	return info
}

func TestAppendAndRead(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state", "reaperd")
	expectLog(t, read(t, dir), 0)
	for pid := 1; pid <= 3; pid++ {
		given := action(pid)
		given.Version, given.Time = 0, given.Time.In(time.FixedZone("east", 3600))
		must(t, Open(dir).Append(given))
	}
	expectLog(t, read(t, dir), 0, 1, 2, 3)
	recent, err := Read(dir, action(2).Time)
	must(t, err)
	expectLog(t, recent, 0, 2, 3)
}

func TestHistoryIsPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	must(t, Open(dir).Append(action(1)))
	if folder, file := stat(t, dir).Mode().Perm(), stat(t, dir, currentFile).Mode().Perm(); folder != 0o700 || file != 0o600 {
		t.Errorf("created with the modes %o and %o", folder, file)
	}
	must(t, os.Chmod(filepath.Join(dir, currentFile), 0o644))
	must(t, Open(dir).Append(action(2)))
	if file := stat(t, dir, currentFile).Mode().Perm(); file != 0o600 {
		t.Errorf("a readable file kept the mode %o", file)
	}
}

func TestTornLineCostsOnlyItself(t *testing.T) {
	line, err := encode(action(2))
	must(t, err)
	tails := []string{strings.Repeat("\x00", 1<<20)} // as a power cut can leave it
	for length := 1; length < len(line)-1; length++ {
		tails = append(tails, string(line[:length]))
	}
	dir := t.TempDir()
	for _, tail := range tails {
		must(t, os.WriteFile(filepath.Join(dir, currentFile), []byte(string(line)+tail), 0o600))
		expectLog(t, read(t, dir), 1, 2)
		must(t, Open(dir).Append(action(3)))
		expectLog(t, read(t, dir), 1, 2, 3)
	}
}

// The file size limit makes the kernel cut a write short, as a full disk does. It binds the whole process,
// so the writing is done in a child.
func TestShortWriteIsReportedAndHealed(t *testing.T) {
	const dirVariable = "HISTORY_TEST_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		var limit unix.Rlimit
		must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
		writer := Open(dir)
		must(t, writer.Append(action(1)))
		must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(stat(t, dir, currentFile).Size()) + 20, Max: limit.Max}))
		cutShort, refused := writer.Append(action(2)), writer.Append(action(3))
		must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))
		if !errors.Is(cutShort, unix.EFBIG) || !errors.Is(refused, unix.EFBIG) {
			t.Errorf("got %v and %v", cutShort, refused)
		}
		must(t, writer.Append(action(4)))
		return
	}
	dir := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), dirVariable+"="+dir)
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	log := read(t, dir)
	if log.Torn > 1 {
		t.Errorf("%d lines are torn", log.Torn)
	}
	// A kernel may also refuse the whole write.
	expectLog(t, log, log.Torn, 1, 4)
}

func TestRotationBoundsTheSizeAndKeepsTheLatest(t *testing.T) {
	dir := t.TempDir()
	writer := &Writer{folder: state.At(dir), maxFileSize: 2000}
	const last = 100
	for pid := 1; pid <= last; pid++ {
		must(t, writer.Append(action(pid)))
		if size := stat(t, dir, currentFile).Size(); size > writer.maxFileSize {
			t.Fatalf("the file grew to %d bytes", size)
		}
	}
	if size := stat(t, dir, previousFile).Size(); size < writer.maxFileSize*3/4 {
		t.Errorf("rotated at %d bytes", size)
	}
	log := read(t, dir)
	var pids []int
	for pid := last - len(log.Actions) + 1; pid <= last; pid++ {
		pids = append(pids, pid)
	}
	expectLog(t, log, 0, pids...)
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 3 || len(pids) < 6 {
		t.Errorf("%d actions are left in %v (%v)", len(pids), entries, err)
	}
}

// flock belongs to the open file, so separate Writers meet each other as separate processes would.
func TestWritersAtOnceLoseNothingAcrossARotation(t *testing.T) {
	const writers, each = 8, 10
	line, err := encode(action(writers * each))
	must(t, err)
	for range 20 {
		dir := t.TempDir()
		var group sync.WaitGroup
		for i := range writers {
			group.Go(func() {
				writer := &Writer{folder: state.At(dir), maxFileSize: int64(len(line)) * writers * each * 2 / 3}
				for pid := i*each + 1; pid <= (i+1)*each; pid++ {
					if err := writer.Append(action(pid)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
		if log := read(t, dir); len(log.Actions) != writers*each || log.Torn != 0 || stat(t, dir, previousFile).Size() == 0 {
			t.Fatalf("read %d actions and %d torn lines", len(log.Actions), log.Torn)
		}
	}
}

func TestAHeldLockOnlyPutsOffRotation(t *testing.T) {
	dir := t.TempDir()
	holder, _, err := state.At(dir).OpenToAppend(lockFile)
	must(t, err)
	must(t, unix.Flock(int(holder.Fd()), unix.LOCK_EX))
	line, err := encode(action(1))
	must(t, err)
	writer := &Writer{folder: state.At(dir), maxFileSize: 2*int64(len(line)) + 1}
	for pid := 1; pid <= 5; pid++ {
		must(t, writer.Append(action(pid)))
	}
	must(t, holder.Close())
	if size := stat(t, dir, previousFile).Size(); size != 4*int64(len(line)) {
		t.Errorf("rotated at %d bytes, with lines of %d", size, len(line))
	}
	expectLog(t, read(t, dir), 0, 1, 2, 3, 4, 5)
}

func TestALineIsKeptWhenRotationFails(t *testing.T) {
	for _, blocked := range []string{previousFile, lockFile} {
		dir := t.TempDir()
		must(t, Open(dir).Append(action(1)))
		must(t, os.Mkdir(filepath.Join(dir, blocked), 0o700))
		full := &Writer{folder: state.At(dir), maxFileSize: stat(t, dir, currentFile).Size()}
		if err := full.Append(action(2)); !errors.Is(err, ErrNotRotated) {
			t.Errorf("with a folder in place of %s: %v", blocked, err)
		}
		must(t, os.Remove(filepath.Join(dir, blocked)))
		must(t, full.Append(action(3)))
		expectLog(t, read(t, dir), 0, 1, 2, 3)
	}
}

func TestOnlyRegularFilesAreOpened(t *testing.T) {
	target := filepath.Join(t.TempDir(), "target")
	for cause, plant := range map[string]func(string) error{
		"symbolic link":      func(path string) error { return os.Symlink(target, path) },
		"not a regular file": func(path string) error { return unix.Mkfifo(path, 0o600) },
	} {
		for _, name := range []string{currentFile, lockFile} {
			dir := t.TempDir()
			must(t, plant(filepath.Join(dir, name)))
			// With no room, the writer rotates, and so opens the lock too.
			if err := (&Writer{folder: state.At(dir)}).Append(action(1)); !strings.Contains(fmt.Sprint(err), cause) {
				t.Errorf("Append with an odd %s: %v, want %s", name, err, cause)
			}
			if _, err := Read(dir, start); name == currentFile && !strings.Contains(fmt.Sprint(err), cause) {
				t.Errorf("Read: %v, want %s", err, cause)
			}
		}
	}
	if _, err := os.Stat(target); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the link was followed: %v", err)
	}
}

func TestHugeTextIsCut(t *testing.T) {
	dir := t.TempDir()
	huge := action(1)
	text := strings.Repeat("€", 1<<20)
	huge.Executable, huge.Script, huge.Project, huge.Stack, huge.Directory, huge.Proof, huge.Detail = text, text, text, text, text, text, text
	must(t, Open(dir).Append(huge))
	if stack := read(t, dir).Actions[0].Stack; stat(t, dir, currentFile).Size() > 8*maxTextSize || !strings.HasSuffix(stack, "€…") {
		t.Errorf("stored %d bytes, with a stack of %d characters", stat(t, dir, currentFile).Size(), utf8.RuneCountInString(stack))
	}
}

func TestActionThatJSONCannotHoldLeavesNoTrace(t *testing.T) {
	dir := t.TempDir()
	odd := action(1)
	odd.CPUCores = math.NaN()
	if err := Open(dir).Append(odd); err == nil {
		t.Error("no error")
	}
	expectLog(t, read(t, dir), 0)
}

func TestOtherLinesAreCountedAndSkipped(t *testing.T) {
	line, err := encode(action(1))
	must(t, err)
	var log Log
	must(t, log.addLines(strings.NewReader(strings.Join([]string{
		`{"version":2,"time":17,"pid":"a"}`, `{"time":[],"version":3}`,
		`null`, `{}`, `[1]`, `{"version":1}`, `{"version":1,"pid":"a"}`, "", " \r",
		`{"added_later":true,` + string(line[1:]),
	}, "\n")), time.Time{}))
	if want := (Log{Actions: []report.Action{action(1)}, Torn: 5, Newer: 2}); !reflect.DeepEqual(log, want) {
		t.Errorf("got %+v", log)
	}
}

func versionOneLines(t testing.TB) [][]byte {
	t.Helper()
	var lines [][]byte
	for _, name := range []string{previousFile, currentFile} {
		data, err := os.ReadFile(filepath.Join("testdata/v1", name))
		if err != nil {
			t.Fatal(err)
		}
		lines = slices.AppendSeq(lines, bytes.Lines(data))
	}
	return lines
}

// The files in testdata/v1 are never edited: every later reaperd must read all that they hold.
func TestVersionOneOpensWhole(t *testing.T) {
	lines, log := versionOneLines(t), read(t, "testdata/v1")
	if len(log.Actions) != len(lines) {
		t.Fatalf("read %d of %d lines", len(log.Actions), len(lines))
	}
	for i, line := range lines {
		again, err := json.Marshal(log.Actions[i])
		must(t, err)
		var stored, got map[string]json.RawMessage
		must(t, errors.Join(json.Unmarshal(line, &stored), json.Unmarshal(again, &got)))
		for field, value := range stored {
			if !bytes.Equal(got[field], value) {
				t.Errorf("line %d: %s was %s and is now %s", i+1, field, value, got[field])
			}
		}
	}
}

// FuzzRead holds that, whatever a file holds, what is read can be printed, and the next action is found.
func FuzzRead(f *testing.F) {
	for _, line := range versionOneLines(f) {
		f.Add(line)
		f.Add(line[:len(line)/2])
	}
	f.Add([]byte("{\"version\":2}\n\n\x00\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		next, err := encode(action(1))
		must(t, err)
		data = slices.Concat(data, []byte("\n"), next)
		var log Log
		must(t, log.addLines(bytes.NewReader(data), time.Time{}))
		if len(log.Actions) == 0 || log.Actions[len(log.Actions)-1] != action(1) {
			t.Errorf("the last line was lost: %+v", log)
		}
		for _, read := range log.Actions {
			if _, err := json.Marshal(read); err != nil {
				t.Errorf("history --json would fail: %v", err)
			}
		}
	})
}
