package rules

import (
	"os"
	"testing"
)

func TestSelectorTellsASureNoFromADoubt(t *testing.T) {
	base := Subject{
		Rules: []string{"pulumi-provider"}, Labels: Labels{Project: "shop"}, UID: 1000, EUID: 1000,
		UserName:  func(uid uint32) (string, error) { return map[uint32]string{0: "root", 1000: "alice"}[uid], nil },
		Directory: func() (string, error) { return "/srv/App/infra", nil },
	}
	same := func(*Subject) {}
	nameless := func(s *Subject) { s.UserName = func(uint32) (string, error) { return "", os.ErrNotExist } }
	for _, test := range []struct {
		entry    string
		change   func(*Subject)
		selected bool
		unknown  string
	}{
		{"{user: alice, project: shop, rule: pulumi-*, path: /srv}", same, true, ""},
		{"{stack: prod*}", same, false, "stack"},
		{"{stack: prod*}", func(s *Subject) { s.Labels.Stack = "acme/prod" }, true, ""},
		{"{user: bob, stack: prod*}", same, false, ""},
		{"{rule: jest-worker}", same, false, ""},
		{"{user: alice}", func(s *Subject) { s.EUID = 0 }, false, "user"},
		{"{user: alice}", nameless, false, "user"},
		{"{user: [7, 8]}", nameless, false, ""},
		{"{path: /srv/app}", same, false, ""},
		{"{path: /SRV/app}", func(s *Subject) { s.FoldCase = true }, true, ""},
		{`{path: "**/infra"}`, func(s *Subject) { s.Directory = func() (string, error) { return "", os.ErrPermission } }, false, "directory"},
	} {
		selector, subject := parseOrFail(t, "protect: ["+test.entry+"]").Protect[0], base
		test.change(&subject)
		if selected, unknown := selector.Selects(subject); selected != test.selected || unknown != test.unknown || selector.String() != test.entry {
			t.Errorf("%s, printed as %s: got %t, %q", test.entry, selector, selected, unknown)
		}
	}
}
