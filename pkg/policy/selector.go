package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// selectable is what protect and only are tried on.
type selectable struct {
	node   *node
	rules  []string // for a CLI, those of its update's processes
	labels labels
}

func (l *look) notProtected(subject selectable) Condition {
	entry, result, unknown := l.firstSelecting(l.policy.protect, subject)
	setting := fmt.Sprintf("change entry %d of protect", entry)
	switch result {
	case Holds:
		return fails(fmt.Sprintf("entry %d of protect selects it", entry)).changedBy(setting)
	case Doubt:
		return fails(fmt.Sprintf("entry %d of protect cannot be evaluated: its %s is unknown", entry, unknown)).
			changedBy(setting)
	default:
		return holds("protect does not select it")
	}
}

func (l *look) withinOnly(subject selectable) Condition {
	if len(l.policy.only) == 0 {
		return holds("only is not set")
	}
	const setting = "add an entry to only that selects it"
	switch entry, result, unknown := l.firstSelecting(l.policy.only, subject); result {
	case Holds:
		return holds(fmt.Sprintf("entry %d of only selects it", entry))
	case Doubt:
		return fails(fmt.Sprintf("entry %d of only cannot be evaluated: its %s is unknown", entry, unknown)).
			changedBy(setting)
	default:
		return fails("no entry of only selects it").changedBy(setting)
	}
}

// firstSelecting returns the first entry that selects the subject, counted from 1, or else the first that might.
func (l *look) firstSelecting(selectors []selector, subject selectable) (entry int, result Result, unknown string) {
	result = Fails
	for i, s := range selectors {
		switch selected, key := l.selects(s, subject); {
		case selected == Holds:
			return i + 1, Holds, ""
		case selected == Doubt && result == Fails:
			entry, result, unknown = i+1, Doubt, key
		}
	}
	return entry, result, unknown
}

// selects fails if any key is known not to match, even when another cannot be evaluated.
func (l *look) selects(s selector, subject selectable) (result Result, unknown string) {
	result = Holds
	try := func(key string, given globs, test func() (matches, known bool)) {
		if given == nil || result == Fails {
			return
		}
		switch matches, known := test(); {
		case !known:
			result, unknown = Doubt, key
		case !matches:
			result = Fails
		}
	}
	try("rule", s.rule, func() (bool, bool) { return slices.ContainsFunc(subject.rules, s.rule.match), true })
	try("project", s.project, func() (bool, bool) { return matchLabel(s.project, subject.labels.project) })
	try("stack", s.stack, func() (bool, bool) { return matchLabel(s.stack, subject.labels.stack) })
	try("user", s.user, func() (bool, bool) {
		matches, known := l.matchUser(s.user, subject.node.UID)
		effective, effectiveKnown := l.matchUser(s.user, subject.node.EUID)
		return matches, known && effectiveKnown && matches == effective
	})
	try("directory", s.path, func() (bool, bool) {
		directory, err := l.facts.Directory(subject.node.PID)
		return s.matchPath(directory), err == nil
	})
	return result, unknown
}

// matchLabel also tries the last part of a name such as "acme/prod", since "*" stops at a slash.
func matchLabel(patterns globs, label string) (matches, known bool) {
	return patterns.match(label) || patterns.match(baseName(label)), label != ""
}

func (l *look) matchUser(patterns globs, uid uint32) (matches, known bool) {
	if patterns.match(strconv.FormatUint(uint64(uid), 10)) {
		return true, true
	}
	namesGiven := slices.ContainsFunc(patterns, func(pattern string) bool { return strings.Trim(pattern, "0123456789") != "" })
	name, err := l.facts.UserName(uid)
	return err == nil && patterns.match(name), err == nil || !namesGiven
}
