package policy_test

import (
	"fmt"
	"log"
	"time"

	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan"
)

// This counts the orphans in one folder, and signals none of them. The policy spares every process outside that folder.
func ExampleJudge_Look() {
	p, err := policy.Parse([]byte("only: [{path: /no/such/project}]"), nil)
	if err != nil {
		log.Fatal(err)
	}
	scanner, err := scan.New()
	if err != nil {
		log.Fatal(err)
	}
	scanner.Watch(p.Selects)
	snapshot, err := scanner.Scan()
	if err != nil {
		log.Fatal(err)
	}

	var judge policy.Judge
	orphans := 0
	for _, finding := range judge.Look(p, snapshot, policy.Options{Time: time.Now()}).Processes {
		if finding.Verdict == verdict.Orphaned {
			fmt.Println(finding.Process.PID, finding.Rule, finding.Reason)
			orphans++
		}
	}
	fmt.Println(orphans, "orphans")
	// Output: 0 orphans
}
