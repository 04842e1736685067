// Package tools lists the tools that reaperd knows, and puts them to work for the judge.
package tools

import (
	"github.com/reaperd/reaperd/internal/pulumi"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/updates"
)

func locate(known runs.Place, seen runs.Sighting) runs.Place {
	switch {
	case known.Directory != "" && !seen.IsEngine:
		return known
	case seen.Pack != pulumi.ToolPulumi:
		return runs.Place{Tool: seen.Pack, Directory: seen.Directory}
	case !seen.IsEngine:
		seen.Args = nil
	}
	found := pulumi.Locate(seen.Args, seen.Directory, seen.Env)
	return runs.Place{
		Tool: found.Tool, Directory: found.Directory, EventLog: found.EventLog, SkipsCheckpoints: found.SkipsCheckpoints,
		Backend: runs.Backend{Kind: found.BackendKind, Path: found.BackendPath, Home: found.Home},
	}
}

func inFlight(run report.Run) (updates.Checkpoint, error) {
	place := pulumi.Place{
		Tool: run.Tool, Directory: run.Directory, SkipsCheckpoints: run.SkipsCheckpoints,
		BackendKind: run.Backend.Kind, BackendPath: run.Backend.Path, Home: run.Backend.Home,
	}
	found, err := pulumi.RunningCheckpoint(place, run.Project, run.Stack, run.UID)
	return updates.Checkpoint{Pending: found.Pending, Modified: found.Modified}, err
}
