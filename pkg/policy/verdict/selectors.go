package verdict

import (
	"fmt"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
)

// SubjectOf returns what protect and only are tried on.
func SubjectOf(t *table.Table, p *table.Process, labels rules.Labels, ruleNames ...string) rules.Subject {
	return rules.Subject{
		Rules: ruleNames, Labels: labels, UID: p.UID, EUID: p.EUID,
		UserName: t.UserName, Directory: func() (string, error) { return t.Directory(p.PID) },
	}
}

// notProtected tries `protect` on the process itself. It then tries it on the process's run, on its wrappers, and on
// its leader, which may have exited before it could be judged.
func (s *subject) notProtected(rule *rules.Rule) Condition {
	own := SubjectOf(s.Table, s.process, s.member.Labels, rule.Name)
	leader := s.member.Leader
	if leader != nil && s.process.Match == nil {
		own.Rules = append(own.Rules, leader.Rule)
	}
	condition := NotProtected(s.Table, own)
	if condition.Result != Holds || len(s.Rules.Protect) == 0 {
		return condition
	}
	ofRun := own
	ofRun.Labels = s.Runs[s.member.Run].Labels
	others := []rules.Subject{ofRun}
	for _, wrapper := range s.wrappers {
		others = append(others, SubjectOf(s.Table, wrapper, own.Labels, rule.Name))
	}
	if leader != nil && s.process.Match == nil && leader.Directory != "" {
		ofLeader := own
		ofLeader.Directory = func() (string, error) { return leader.Directory, nil }
		others = append(others, ofLeader)
	}
	for _, other := range others {
		other.FoldCase = s.FoldsPathCase()
		entry, _ := firstSelecting(s.Rules.Protect, other)
		if entry.selects {
			return Failed(entry.of("protect")+" selects its deploy", entry.change("protect"))
		}
	}
	return condition
}

// NotProtected fails if an entry of protect selects the subject, or might.
func NotProtected(t *table.Table, subject rules.Subject) Condition {
	subject.FoldCase = t.FoldsPathCase()
	entry, unknown := firstSelecting(t.Rules.Protect, subject)
	if entry.selects {
		return Failed(entry.of("protect")+" selects it", entry.change("protect"))
	}
	if unknown == "" {
		return Held("no `protect` entry in the config selects it")
	}
	condition := Failed(fmt.Sprintf("%s cannot be evaluated: its %s is unknown", entry.of("protect"), unknown), entry.change("protect"))
	condition.Unevaluated = true
	if unknown == "stack" || unknown == "project" {
		condition.Evidence += ", since no process of its deploy shows it"
		condition.Setting = "protect by folder, as in protect: [{path: /srv/prod}], or leave it to a daemon that saw the deploy running (see `reaperd status`)"
	}
	return condition
}

// WithinOnly fails unless only is empty, or one of its entries is known to select the subject.
func WithinOnly(t *table.Table, subject rules.Subject) Condition {
	const setting = "add an entry that selects it to `only` in the config"
	entry, unknown := firstSelecting(t.Rules.Only, subject)
	switch {
	case len(t.Rules.Only) == 0:
		return Held("the config has no `only` list")
	case entry.selects:
		return Held(entry.of("only") + " selects it")
	case unknown != "":
		return Failed(fmt.Sprintf("%s cannot be evaluated: its %s is unknown", entry.of("only"), unknown), setting)
	}
	return Failed("it is outside the config's `only` list", setting)
}

// entry is one selector of a list, counted from 1.
type entry struct {
	number   int
	selector rules.Selector
	selects  bool
}

func (e entry) of(list string) string {
	return fmt.Sprintf("entry %d of `%s`, %s,", e.number, list, e.selector)
}

func (e entry) change(list string) string {
	return fmt.Sprintf("change entry %d of `%s` in the config", e.number, list)
}

// firstSelecting returns the first entry that selects the subject, or else the first that might, with the key that
// cannot be evaluated.
func firstSelecting(selectors []rules.Selector, subject rules.Subject) (first entry, unknown string) {
	for i, selector := range selectors {
		selects, key := selector.Selects(subject)
		switch {
		case selects:
			return entry{number: i + 1, selector: selector, selects: true}, ""
		case key != "" && unknown == "":
			first = entry{number: i + 1, selector: selector}
			unknown = key
		}
	}
	return first, unknown
}
