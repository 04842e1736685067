package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/contract"
)

// ExamineKernel tries every reader, and a signal, on children that it starts with the command, which must run
// contract.Serve. It reads no configuration. The findings name no host, user or other process, so they can be shared.
func ExamineKernel(ctx context.Context, childCommand ...string) (_ Findings, err error) {
	scanner, err := scan.New()
	if err != nil {
		return Findings{describeHost(ctx), {Level: Fault, Check: "processes", Detail: err.Error(), Fix: reportIt}}, nil
	}
	host, err := contract.NewHost(config.ResolveDir, childCommand...)
	if err != nil {
		return nil, fmt.Errorf("make a folder for the checks: %w", err)
	}
	defer func() { err = errors.Join(err, host.Close()) }()
	user := Finding{Level: OK, Check: "user", Detail: "not root"}
	if os.Geteuid() == 0 {
		user.Detail = "root"
	}
	findings := Findings{describeHost(ctx), user, judgeSignalling(kill.Method()), checkProcessCount(ctx, scanner)}
	for _, result := range contract.Run(host, scanner) {
		findings = append(findings, judgeResult(result))
	}
	return findings, nil
}

const reportIt = "report this output as a bug, and until then use only `scan` and `--dry-run`"

func judgeResult(result contract.Result) Finding {
	if result.Err != nil {
		return Finding{Level: Fault, Check: result.Name, Detail: fmt.Sprintf("expected: %s\nbut %v", result.Promise, result.Err), Fix: reportIt}
	}
	return Finding{Level: OK, Check: result.Name, Detail: result.Promise}
}
