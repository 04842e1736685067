package report

import (
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// Viewer is the user who asks a daemon for its status. The zero value is someone whom the kernel could not identify,
// who sees only counts.
type Viewer struct {
	// SeesAll is set for root, for the daemon's own user, and for a client that gave a password or a certificate.
	SeesAll bool
	// Known is set when the kernel has said that the viewer is the user with this UID.
	Known bool
	UID   uint32
}

func (v Viewer) owns(uid uint32) bool { return v.Known && v.UID == uid }

// Others counts what a daemon left out of a status because it is not the viewer's.
type Others struct {
	// ViewerUID is the user whose runs the status holds. It is absent if the daemon could not tell who asked.
	ViewerUID       *uint32 `json:"viewer_uid,omitempty"`
	Runs            int     `json:"runs"`
	NeedingRecovery int     `json:"needing_recovery"` // of the runs
	Updates         int     `json:"updates"`
	Stalled         int     `json:"stalled"` // of the updates
	Processes       int     `json:"processes"`
	Orphans         int     `json:"orphans"` // of the processes
	Unknown         int     `json:"unknown"` // of the processes
	Actions         int     `json:"actions"` // in the history
}

// RecentActions is the end of a history.
type RecentActions struct {
	Newest  []Action // newest first
	Total   int
	Tallies Tallies
}

// For returns what the viewer may see of a daemon's status, which it does not change.
// It copies field by field, so that a new field stays private until someone decides otherwise.
func (s *Status) For(viewer Viewer) *Status {
	if viewer.SeesAll {
		return s
	}
	others := &Others{}
	shown := &Status{
		Schema: s.Schema, Time: s.Time, Unreadable: s.Unreadable, Daemon: s.Daemon.seenBy(viewer), Others: others,
		Processes: []Process{}, Updates: []Update{}, Runs: []Run{},
	}
	if viewer.Known {
		others.ViewerUID = &viewer.UID
		shown.Recent = s.RecentByUser[viewer.UID].Newest
		shown.RecentTotal = s.RecentByUser[viewer.UID].Total
		shown.RecentTallies = s.RecentByUser[viewer.UID].Tallies
	}
	others.Actions = s.RecentTotal - shown.RecentTotal

	// A process carries the project and stack of its run, so the viewer's own process in another's run is left out too.
	foreignRuns := map[string]bool{}
	for _, run := range s.Runs {
		if viewer.owns(run.UID) {
			shown.Runs = append(shown.Runs, run)
			continue
		}
		foreignRuns[run.ID] = true
		others.Runs++
		if run.NeedsRecovery {
			others.NeedingRecovery++
		}
	}
	for _, update := range s.Updates {
		if viewer.owns(update.UID) && !foreignRuns[update.Run] {
			shown.Updates = append(shown.Updates, update)
			continue
		}
		others.Updates++
		if update.Verdict == string(verdict.Stalled) {
			others.Stalled++
		}
	}
	for _, process := range s.Processes {
		if viewer.owns(process.UID) && !foreignRuns[process.Run] {
			shown.Processes = append(shown.Processes, process)
			continue
		}
		others.Processes++
		switch verdict.Verdict(process.Verdict) {
		case verdict.Orphaned:
			others.Orphans++
		case verdict.Unknown:
			others.Unknown++
		}
	}
	return shown
}

// seenBy leaves out the causes of problems, which can quote files that the viewer cannot read.
func (d Daemon) seenBy(viewer Viewer) *Daemon {
	d.Problems = d.ProblemHeadlines
	// Local users need the system's paths for their own commands. Another daemon's can name its user's projects.
	if !d.System || !viewer.Known {
		d.Config = ""
		d.StateDir = ""
		d.PathsWithheld = true
	}
	return &d
}
