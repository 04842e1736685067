package scenario

import (
	"net"
	"os"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// Both tests take the same names and never give them back, so the second to run fails unless it has namespaces of its own.
func TestATestIsAlone(t *testing.T)       { takeFixedNames(t) }
func TestAnotherTestIsAlone(t *testing.T) { takeFixedNames(t) }

var takenBy string

func takeFixedNames(t *testing.T) {
	if !h.Isolated() {
		t.Skip("this user may not make namespaces")
	}
	if takenBy == t.Name() {
		return // -count repeats a test within its own namespaces
	}
	takenBy = t.Name()
	must(t, os.Mkdir("/tmp/taken-by-a-test", 0o700))
	must(t, os.Mkdir("/run/taken-by-a-test", 0o700))
	_, err := net.Listen("tcp", "127.0.0.1:7327")
	must(t, err)
}
