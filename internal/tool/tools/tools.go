// Package tools lists the tools that reaperd knows, and puts them to work for the judge. To add a tool, give it a pack and a
// folder beside this one, and name it in All.
package tools

import (
	"errors"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/pulumi"
	"github.com/reaperd/reaperd/internal/tool/sst"
	"github.com/reaperd/reaperd/internal/tool/terraform"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/updates"
)

// All returns the tools. SST comes before Pulumi, since its runs are Pulumi's too.
func All() []tool.Tool { return []tool.Tool{sst.Tool{}, pulumi.Tool{}, terraform.Tool{}} }

// Of returns the tool of a run, or nil if it is of a pack or a rule that keeps no state.
func Of(run *report.Run) tool.Tool {
	for _, t := range All() {
		if t.Name() == run.Tool {
			return t
		}
	}
	return nil
}

// EditorFlag is the hidden flag of `reaperd unlock` that makes it the editor of a tool's own command for editing state.
const EditorFlag = sst.EditorFlag

// EditState is what that flag does. It returns the file that keeps the state which it replaced.
func EditState(workFolder, handed string) (string, error) { return sst.EditState(workFolder, handed) }

func locate(known runs.Place, seen runs.Sighting) runs.Place {
	for _, t := range All() {
		if place, isItsOwn := t.Locate(known, seen); isItsOwn {
			return place
		}
	}
	if known.Directory != "" && !seen.IsEngine {
		return known
	}
	return runs.Place{Tool: seen.Pack, Directory: seen.Directory}
}

func inFlight(run report.Run) (updates.Checkpoint, error) {
	t := Of(&run)
	if t == nil {
		return updates.Checkpoint{}, errors.New("reaperd cannot read this tool's state")
	}
	state, err := t.InFlight(run)
	return updates.Checkpoint{Pending: state.Pending, Modified: state.Modified}, err
}
