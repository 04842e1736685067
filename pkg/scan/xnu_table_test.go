package scan

import (
	"slices"
	"testing"
)

func TestXNUTableFindsNewAndReusedPIDs(t *testing.T) {
	if _, ok := new(xnuTable).born([]ID{{1, 10}}); ok {
		t.Error("born answered with nothing to compare with")
	}
	var table xnuTable
	if got := table.list([]ID{{0, 1}, {1, 10}, {99999, 20}, {100, 30}}); !slices.Equal(got, []int{100, 99999, 1}) {
		t.Errorf("list: got %v", got)
	}
	// 99999 has changed hands, and 101 started after the clock was set back.
	next := []ID{{0, 1}, {1, 10}, {101, 5}, {99999, 40}}
	if got, ok := table.born(next); !ok || !slices.Equal(got, []int{99999, 101}) {
		t.Errorf("born: got %v, %t", got, ok)
	}
	if got, ok := table.born(next); !ok || len(got) != 0 {
		t.Errorf("born again: got %v, %t", got, ok)
	}
}
