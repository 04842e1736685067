package macos_test

import (
	"slices"
	"testing"
)

func TestALogIsOpenUntilItsWriterHasExited(t *testing.T) {
	onEachMac(t, me, func(t *testing.T, m *mac) {
		logs := []string{"logs/dev.log", "logs/prod.log"}
		cli := m.Launchd.Spawn(spec{Args: []string{"pulumi", "up"}, UID: me})
		cli.Hold(m.Open("/Users/me/.pulumi/logs/dev.log"), m.Open("/Users/me/.pulumi/logs/preprod.log"))
		if open := must(m.snapshot().OpenAnywhere(logs)); !slices.Equal(open, logs[:1]) {
			t.Errorf("beside the CLI, the open logs are %q", open)
		}
		cli.Exit()
		if open := must(m.snapshot().OpenAnywhere(logs)); len(open) != 0 {
			t.Errorf("after its exit, the open logs are %q", open)
		}
	})
}
