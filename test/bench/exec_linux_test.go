package bench

import (
	"fmt"
	"os/exec"
	"time"
)

// underExec measures the time on the clock, since that is what a person or a job waits for.
func underExec(r *row) {
	const runs, aim = 31, 50 * time.Millisecond
	r.ConfigureWithDefaultTimings()
	timeOf := func(cmd *exec.Cmd) time.Duration {
		began := time.Now()
		if err := cmd.Run(); err != nil {
			r.Fatal(err)
		}
		return time.Since(began)
	}
	var added []time.Duration
	for range runs {
		added = append(added, timeOf(r.Command("exec", "--", "true"))-timeOf(exec.Command("true")))
	}
	cost := median(added)
	r.report("What `exec` adds to a command that leaves nothing", fmt.Sprintf("%.0f ms", ms(cost)), "50 ms", float64(cost)/float64(aim))
}
