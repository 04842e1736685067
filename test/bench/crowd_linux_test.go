package bench

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// crowd is a number of idle processes. It keeps bare pids, since os.Process would hold a descriptor for each.
type crowd struct {
	b    *testing.B
	pids []int // oldest first
}

func (c *crowd) add() {
	sleep, err := exec.LookPath("sleep")
	if err != nil {
		c.b.Error(err)
		return
	}
	pid, err := syscall.ForkExec(sleep, []string{"sleep", "86400"}, &syscall.ProcAttr{Dir: os.TempDir()})
	if err != nil {
		c.b.Error(err)
		return
	}
	c.pids = append(c.pids, pid)
}

func (c *crowd) removeOldest() {
	pid := c.pids[0]
	c.pids = c.pids[1:]
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		c.b.Error(err)
	}
	_, _ = syscall.Wait4(pid, nil, 0, nil)
}

func (c *crowd) growTo(size int) {
	for len(c.pids) < size && !c.b.Failed() {
		c.add()
	}
}

func (c *crowd) disperse() {
	for len(c.pids) > 0 {
		c.removeOldest()
	}
}

// churn replaces the oldest processes with new ones. These stay, which costs a scanner more than short-lived ones.
func (c *crowd) churn(perSecond int) (stop func()) {
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(time.Second / time.Duration(perSecond))
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				c.add()
				c.removeOldest()
			}
		}
	}()
	return func() {
		close(done)
		<-stopped
	}
}
