package interrupt

import (
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
)

func TestADeployThatHasLostItsNameIsPointedToAndNotChosen(t *testing.T) {
	status := &report.Status{Updates: []report.Update{
		{Subject: report.Subject{PID: 24, Directory: "/shop"}},
		{Subject: report.Subject{PID: 31, Directory: "/blog", Stack: "prod"}},
	}}
	pids, err := Wanted{Name: "dev"}.Among(status)
	if len(pids) > 0 || err == nil || !strings.Contains(err.Error(), "pid 24 in /shop") || strings.Contains(err.Error(), "31") {
		t.Errorf("got %v and %v", pids, err)
	}
}
