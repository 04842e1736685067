package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/terminal"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/pkg/policy"
)

// describeInterrupt says all that a person should know before they answer.
func describeInterrupt(out *terminal.Printer, status *report.Status, targets []*reaper.Target, peers []daemon.Peer) {
	for _, t := range targets {
		pid := t.Process.PID
		view.PrintUpdate(out, status, pid)
		out.Textf("This cancels the update above with one SIGINT to its CLI, %d.", pid)
		if shown := status.UpdateOf(pid); shown != nil && shown.Verdict != string(policy.Stalled) && !shown.AtPrompt {
			out.Textf("It is not known to be stalled, and may be making progress.")
		}
		switch {
		case t.UnderSST() && t.Starter == nil:
			out.Textf("Only sst unlocks the stage and saves the state, so neither will happen.")
		case t.NeedsForce:
			out.Textf("Its output has no reader, so it may die of SIGPIPE, and leave its lock and its plugins.")
		case !t.Executing:
			out.Textf("It runs no program or provider now. Outside that phase the CLI dies at once and can leave the stack locked.")
		}
		if int(t.Process.UID) != os.Geteuid() {
			out.Textf("It is another user's: their `reaperd interrupt` and `reaperd exec` keep their own record of a first SIGINT, " +
				"and will not know of this one. Run it as that user to be sure.")
		}
		for _, peer := range peers {
			if hasSay(peer, t) {
				describePeer(out, peer, t)
			}
		}
	}
	out.Textf("If someone already pressed Ctrl-C, this is the second SIGINT and Pulumi abandons work in flight. reaperd cannot see that.")
}

func describePeer(out *terminal.Printer, peer daemon.Peer, t *reaper.Target) {
	name := "The daemon"
	if peer.PID != 0 {
		name += fmt.Sprintf(" (pid %d)", peer.PID)
	}
	if doubt := doubtAbout(peer, t); doubt != nil {
		out.Textf("%s cannot be asked whether it protects this update or has interrupted it: %v.", name, doubt)
	} else if peer.SharedDir == "" {
		out.Textf("%s shares no records with this command, so it will not know of this SIGINT.", name)
	}
}

// describeAftermath claims nothing that was not seen.
func describeAftermath(out *terminal.Printer, t *reaper.Target, left reaper.Aftermath) {
	noun := "stack"
	if t.UnderSST() {
		noun = "stage"
	}
	said := []string{fmt.Sprintf("CLI %d has exited.", t.Process.PID)}
	sayf := func(format string, args ...any) { said = append(said, fmt.Sprintf(format, args...)) }
	// Whatever its home, nothing but sst takes its lock away.
	locked := left.Locked || (left.Unknown != nil && t.UnderSST() && t.Starter == nil)
	switch {
	case t.Operation == "preview":
		sayf("A preview holds no lock.")
	case left.Finishing:
		sayf("Its sst (pid %d) is still running, and has yet to save the state and unlock the stage. Let it finish.", t.Starter.Process.PID)
	case locked && !t.UnderSST():
		sayf("It died before it could clean up. The stack is still locked.")
	case locked:
		sayf("The stage is still locked.")
	case left.Unknown != nil:
		sayf("Whether the %s is unlocked cannot be seen: %v.", noun, left.Unknown)
	case left.Unsaved || left.Pending > 0 || len(left.Running) > 0:
		sayf("The %s is unlocked.", noun)
	default:
		sayf("It ended in good order. The %s is unlocked.", noun)
	}
	if left.Unsaved {
		sayf("Its latest state was not saved, and is still in %s.", t.Labels.Place.Path)
	}
	if left.Pending > 0 {
		sayf("%s pending.", terminal.Count(left.Pending, "operation is", "operations are"))
	}
	if len(left.Running) > 0 {
		sayf("It left %s running; `reaperd scan` shows what becomes of that.", report.ListChildren(left.Running))
	}
	out.Textf("%s", strings.Join(said, " "))
	if locked || left.Unsaved || left.Pending > 0 {
		view.PrintNotes(out, view.Note{Text: "For the steps back to work:", Command: "reaperd recover"})
	}
}
