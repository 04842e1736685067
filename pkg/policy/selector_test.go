package policy

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

func TestSelectors(t *testing.T) {
	for entries, selected := range map[string]bool{
		"{user: alice}": true, "{user: 1000}": true, "{user: bob}": false, "{user: [bob, 'al*']}": true,
		"{project: shop}": true, "{project: sho}": false, "{stack: 'd*'}": true, "{stack: 'prod*'}": false,
		"{rule: 'pulumi-*'}": true, "{rule: terraform-provider}": false,
		"{path: '/srv/**'}": true, "{path: /srv}": true, "{path: /srv/ap}": false,
		"{user: alice, stack: dev}": true, "{user: alice, stack: prod}": false, "{stack: prod}, {user: alice}": true,
	} {
		for _, key := range []string{"protect", "only"} {
			t.Run(key+" "+entries, func(t *testing.T) {
				w, d := crashed(t, key+": ["+entries+"]")
				want := verdict.Protected
				if selected == (key == "only") {
					want = verdict.Orphaned
				}
				w.look().expect(want, d.members()...)
			})
		}
	}
}

func TestProtectWinsOverOnly(t *testing.T) {
	w, d := crashed(t, "{protect: [{stack: dev}], only: [{stack: dev}]}")
	w.look().expect(verdict.Protected, d.members()...)
}

func TestSelectorThatCannotBeEvaluatedSpares(t *testing.T) {
	for entry, unknown := range map[string]string{
		"{stack: prod}": "stack", "{project: shop}": "project", "{path: /elsewhere}": "directory", "{user: bob}": "user",
		"{rule: pulumi-provider, stack: '*'}": "stack",
	} {
		for _, key := range []string{"protect", "only"} {
			t.Run(key+" "+entry, func(t *testing.T) {
				w := newWorld(t, key+": ["+entry+"]")
				d := w.deploy(w.login(nameless), enginePort, "dev")
				w.kill(d.cli, d.program)
				w.breakFact("Directory", d.provider)
				w.look().expectBecause(verdict.Protected, d.provider, unknown+" is unknown")
			})
		}
	}
}

func TestSelectorWithAKeyThatIsKnownNotToMatch(t *testing.T) {
	w, d := crashed(t, "protect: [{stack: prod, user: bob}]")
	w.kill(d.program)
	w.look().expect(verdict.Orphaned, d.provider)
}

func TestStackWithItsOrganizationIsProtected(t *testing.T) {
	w := newWorld(t, "protect: [{stack: 'prod*'}]")
	d := w.deploy(w.login(alice), enginePort, "acme/production")
	w.kill(d.cli)
	w.look().expect(verdict.Protected, d.members()...)
}

func TestEitherUserOfASetuidProcessSparesIt(t *testing.T) {
	for _, config := range []string{"protect: [{user: root}]", "protect: [{user: alice}]", "only: [{user: alice}]"} {
		w, d := crashed(t, config)
		d.provider.EUID = rootUID
		w.look().expect(verdict.Protected, d.provider)
	}
}
