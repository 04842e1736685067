package scenario

import (
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestDoctorSaysWhatProtectSparesUnasked(t *testing.T) {
	const unevaluated, unrecorded, fine = "cannot be evaluated: its stack is unknown", "no daemon records deploys", "no orphan is left alone"
	type scene struct {
		protect        string
		orphan, daemon bool
		want           []string
	}
	each(t, map[string]scene{
		"by stack":               {"{stack: prod}", true, false, []string{unevaluated, unrecorded}},
		"by stack, with daemon":  {"{stack: prod}", true, true, []string{unevaluated}},
		"by project, no orphan":  {"{path: /srv}, {project: shop}", false, false, []string{unrecorded}},
		"by path":                {"{path: /srv/prod}", true, false, []string{fine}},
		"by a rule that selects": {"{rule: pulumi-provider}", true, false, []string{fine}},
	}, func(t *testing.T, w *h.World, s scene) {
		w.Configure("protect: [" + s.protect + "]")
		if s.orphan {
			w.StartOrphan(h.Spec{Argv: []string{"pulumi-resource-aws", h.UnusedAddress()}, Streams: h.Pipes})
		}
		if s.daemon {
			w.StartDaemon()
		}
		// The orphans of other tests are in sight too, so this says nothing of how many there are.
		out := w.Run("doctor").Stdout
		for _, want := range s.want {
			if !strings.Contains(out, want) {
				t.Errorf("%q is missing:\n%s", want, out)
			}
		}
		if s.daemon && strings.Contains(out, unrecorded) || s.want[0] == unevaluated && !strings.Contains(out, "fix: protect by folder") {
			t.Errorf("wrong advice:\n%s", out)
		}
	})
}
