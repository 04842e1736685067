package macos

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const appleStrings = "\x00\x00\x00ptr_munge=\x00executable_file=0x1a01,0x2\x00\x00"

func rawArgs(count int, path, rest string) []byte {
	raw := append(binary.LittleEndian.AppendUint32(nil, uint32(count)), path+"\x00"...)
	for (len(raw)-4)%8 != 0 {
		raw = append(raw, 0)
	}
	return append(raw, rest...)
}

func TestArgsAreWholeAtEveryPadding(t *testing.T) {
	for _, want := range [][]string{
		{"node", "a b", "", "\xff\n", ""},
		{"", "", "x"},
		{"node", strings.Repeat("x", 1<<19)},
	} {
		for length := range 17 {
			raw := rawArgs(len(want), strings.Repeat("/", length), strings.Join(want, "\x00")+"\x00SECRET=1\x00"+appleStrings)
			if got, err := parseArgs(raw); err != nil || !slices.Equal(got.args, want) {
				t.Errorf("path of %d bytes: got %.20q, %v; want %.20q", length, got.args, err, want)
			}
		}
	}
	if got, err := parseArgs(rawArgs(0, "/x", "SECRET=1\x00")); err != nil || !slices.Equal(got.args, []string{""}) {
		t.Errorf("no arguments: got %q, %v", got.args, err)
	}
}

func TestArgsRefusesBrokenBuffers(t *testing.T) {
	for name, raw := range map[string][]byte{
		"no count":            {1, 0},
		"endless path":        []byte("\x01\x00\x00\x00/bin/node"),
		"cut padding":         []byte("\x01\x00\x00\x00/x\x00"),
		"text in the padding": []byte("\x01\x00\x00\x00/x\x00node\x00a\x00"),
		"too few":             rawArgs(3, "/x", "a\x00b\x00"),
		"unfinished":          rawArgs(2, "/x", "a\x00b"),
		"negative count":      rawArgs(-1, "/x", "a\x00"),
		"huge count":          rawArgs(1<<31-1, "/x", "a\x00"),
	} {
		if got, err := parseArgs(raw); err == nil {
			t.Errorf("%s: got %q", name, got.args)
		}
	}
}

func TestEnv(t *testing.T) {
	type variables = map[string]string
	for name, test := range map[string]struct {
		count    int
		rest     string
		want     variables // nil for an error
		withheld bool
	}{
		"only the named":       {1, "x\x00SECRET=1\x00A=b=c\x00AB=2\x00B=\x00" + appleStrings, variables{"A": "b=c", "B": ""}, false},
		"first of two":         {1, "x\x00A=1\x00A=2\x00" + appleStrings, variables{"A": "1"}, false},
		"empty":                {1, "x\x00" + appleStrings, variables{}, false},
		"after a short title":  {2, "npm\x00\x00\x00\x00\x00A=1\x00" + appleStrings, variables{"A": "1"}, false},
		"after a long title":   {2, "a-long-title\x00A=1\x00B=2\x00" + appleStrings, nil, false},
		"also an argument":     {2, "make\x00A=1\x00A=2\x00" + appleStrings, variables{"A": "2"}, false},
		"cut":                  {3, "sh\x00-c\x00x\x00", nil, true},
		"cut, empty first arg": {2, "\x00x\x00HOME=/\x00", nil, true},
	} {
		parsed, err := parseArgs(rawArgs(test.count, "/bin/x", test.rest))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got, err := parsed.env([]string{"A", "B"})
		if !maps.Equal(got, test.want) || (err != nil) != (test.want == nil) || errors.Is(err, proc.ErrWithheld) != test.withheld {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, test.want)
		}
	}
}

func FuzzArgs(f *testing.F) {
	f.Add(rawArgs(2, "/bin/node", "node\x00\x00A=1\x00"+appleStrings))
	f.Add(rawArgs(0, "", ""))
	f.Fuzz(func(t *testing.T, raw []byte) {
		parsed, err := parseArgs(raw)
		if err != nil {
			return
		}
		if len(parsed.args) == 0 || strings.Contains(strings.Join(parsed.args, ""), "\x00") {
			t.Errorf("arguments %q", parsed.args)
		}
		found, _ := parsed.env([]string{"A"})
		if delete(found, "A"); len(found) > 0 {
			t.Errorf("variables that nobody named: %q", found)
		}
	})
}
