package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

func TestExplainChecksEveryCondition(t *testing.T) {
	w, d := running(t, "protect: [{stack: dev}]")
	w.options.Explain = d.provider.PID
	w.look().expect(verdict.Live, d.provider)
	var failed []string
	for _, c := range w.finding(d.provider).Conditions {
		if c.Evidence == "" || (c.Name == "protect" && !strings.Contains(c.Setting, "protect")) {
			t.Errorf("%+v does not explain itself", c)
		}
		if c.Result != verdict.Holds {
			failed = append(failed, c.Name)
		}
	}
	if want := []string{"adopted", "ports", "pipes", "not-in-update", "no-client", "protect"}; !slices.Equal(failed, want) {
		t.Errorf("these fail: %v, want %v", failed, want)
	}
}

func TestDescribeNamesTheEngine(t *testing.T) {
	w, d := running(t, "")
	w.options.Describe = true
	w.look().expectBecause(verdict.Live, d.program, fmt.Sprintf("engine :41000 is held by pulumi (%d)", d.cli.PID))
}

func TestDescribeAndExplainChangeNoStall(t *testing.T) {
	for _, explain := range []bool{false, true} {
		w, d := running(t, "")
		byHand := w.spawn(d.shell, "pulumi-resource-debug", engineAt)
		w.wait(2*stallTime, 0, d.program)
		w.expect(verdict.Stalled, d.cli)
		before := w.finding(byHand).Verdict
		if w.options.Describe = !explain; explain {
			w.options.Explain = byHand.PID
		}
		w.look().expect(verdict.Stalled, d.cli)
		w.expect(before, byHand)
	}
}

func TestFindingsHoldNoSecret(t *testing.T) {
	const secret = "hunter2"
	w, d := running(t, "")
	d.cli.exec("pulumi", "--config", "password="+secret, secret)
	d.program.exec(append(d.program.args, "--token", secret)...).env["PULUMI_CONFIG"] = secret
	d.provider.exec("pulumi-resource-aws", secret)
	d.esbuild.args = []string{"worker --password /a/" + secret}
	w.connectUnix(d.shell, d.dynamic, "/run/"+secret)
	for _, stage := range [][]*row{nil, {d.cli}} {
		w.kill(stage...)
		for pid := range w.rows {
			w.options = Options{Describe: true, Explain: pid}
			if text := fmt.Sprintf("%+v", w.look().findings); strings.Contains(text, secret) {
				t.Fatalf("the findings hold the secret: %s", text)
			}
		}
	}
}
