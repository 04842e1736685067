package view

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/reaperd/reaperd/internal/report"
)

// mostRecoveryCards is how many stacks get a card of their own. More would bury the rest of the page, so they share one.
const mostRecoveryCards = 3

func (o overview) recoveryCards() []Card {
	var blocks []Block
	for i := range o.toRecover {
		blocks = append(blocks, o.recoveryBlock(&o.toRecover[i]))
	}
	slices.SortFunc(blocks, func(a, b Block) int { return cmp.Or(cmp.Compare(a.Title, b.Title), cmp.Compare(a.Key, b.Key)) })
	var cards []Card
	var titles []string
	for _, block := range blocks {
		cards = append(cards, loneCard(block))
		titles = append(titles, block.Title)
	}
	if len(cards) <= mostRecoveryCards {
		return cards
	}
	const mostNamed = 8
	titles = slices.Compact(titles)
	if len(titles) > mostNamed {
		titles = append(titles[:mostNamed], fmt.Sprint(len(titles)-mostNamed, " more"))
	}
	return []Card{{
		Key: "recover", Title: fmt.Sprint(len(blocks), " stacks"), State: "need recovery", Tone: concernTones[needsRecovery],
		Totals: english.WordSeries(titles, "and"), Folded: true, Blocks: blocks,
	}}
}

// recoveryBlock says when the run died, what that left, and what to do.
func (r Reader) recoveryBlock(run *report.Run) Block {
	block := r.block("recover "+run.ID, *run, run.Tool)
	block.State = "needs recovery"
	block.Tone = concernTones[needsRecovery]
	if run.State == report.RunCrashed && !run.Ended.IsZero() {
		block.Totals = "crashed at " + r.clockAndAge(run.Ended)
	} else if !run.Ended.IsZero() {
		block.Totals = "stopped at " + r.clockAndAge(run.Ended)
	}

	// The stack's owner has the backend's credentials, so these commands are theirs to run.
	asOwner := ""
	if r.UID != int(run.UID) && run.UID != 0 {
		asOwner = " (as " + block.User + ")"
	}
	command := func(verb string) string {
		text := r.command(append([]string{verb}, stackArgument(run)...)...)
		if run.UID == 0 {
			return r.sudo(0) + text
		}
		return text
	}

	if run.Damage != nil {
		block.Notes = damageNotes(run.Damage)
		if run.Damage.Lock == report.LockStale || run.Damage.Presumed {
			block.State = "locked, needs recovery"
		}
		if run.Damage.Unlockable {
			block.Notes = append(block.Notes, Note{Text: "To remove the lock" + asOwner + ":", Command: command("unlock")})
		}
	}
	block.Notes = append(block.Notes, Note{Text: "For every step to take before the next deploy" + asOwner + ":", Command: command("recover")})
	return block
}

func damageNotes(damage *report.Damage) []Note {
	notes := []Note{{Text: damage.Summary}}
	var pending []string
	for _, operation := range damage.Pending {
		pending = append(pending, strings.TrimSpace(operation.Operation+" "+operation.Type+" "+operation.Name))
	}
	if len(pending) > 0 {
		if damage.PendingOperations > len(pending) {
			pending = append(pending, fmt.Sprint(damage.PendingOperations-len(pending), " more"))
		}
		notes = append(notes, notef("Pending: %s.", english.WordSeries(pending, "and")))
	}
	if damage.Workers > 0 {
		notes = append(notes, notef("Wait for now: %s of the deploy may still be at work.", processCount(damage.Workers)))
	}
	return notes
}

// plainName matches the names that mean nothing to a shell, and cannot pass for a flag.
var plainName = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)?$`)

// stackArgument names the run's stack for a command, if that is safe. Without a name, the command covers every stack.
func stackArgument(run *report.Run) []string {
	name := strings.TrimPrefix(run.Project+"/"+run.Stack, "/")
	if !plainName.MatchString(name) {
		return nil
	}
	return []string{name}
}
