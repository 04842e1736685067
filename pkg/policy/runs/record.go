package runs

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"
)

const (
	recordVersion = 1
	// A run with more members, or beyond this number of runs, is not stored, and so is forgotten when reaperd exits.
	maxRecordMembers = 10_000
	maxRecords       = 2_000

	// TouchEvery is how often a daemon must touch the record of a running run, to show that it is still up to date.
	TouchEvery = time.Minute
	// attachmentLasts is how long Member.Attached can be trusted after a look. While reaperd is not watching, a child
	// may be detached on purpose.
	attachmentLasts = 3 * TouchEvery
)

// envelope guards a record against damage that leaves it valid JSON, such as one wrong letter in a protected stack.
type envelope struct {
	Version  int             `json:"version"`
	Checksum uint32          `json:"crc32"`
	Record   json.RawMessage `json:"record"`
}

type record struct {
	Run     Run            `json:"run"`
	Leaders []*Leader      `json:"leaders"`
	Members []storedMember `json:"members"`
}

// storedMember names leaders by their place in the record's list, counted from 1.
type storedMember struct {
	Member
	Own    int `json:"own,omitempty"`
	Leader int `json:"leader,omitempty"`
}

// Changes returns the stored form of each run that has changed since the previous call, and nil for one that is over.
func (m *Memory) Changes() (map[string][]byte, error) {
	changes := map[string][]byte{}
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(m.changed)) {
		switch {
		case !m.changed[id]:
		case m.worthStoring(id) && (m.stored[id] || len(m.stored) < maxRecords):
			data, err := m.encode(id)
			changes[string(id)] = data
			m.stored[id] = true
			errs = append(errs, err)
		case m.stored[id]:
			changes[string(id)] = nil
			delete(m.stored, id)
		}
	}
	clear(m.changed)
	return changes, errors.Join(errs...)
}

// worthStoring reports whether a run needs a record. A single matched process that still has its first parent does not,
// since a new look learns everything about it.
func (m *Memory) worthStoring(id ID) bool {
	run := m.runs[id]
	pids := m.pids[id]
	if run == nil || len(pids) == 0 || len(pids) > maxRecordMembers || run.Pack == ExecTool {
		return false
	}
	first := m.members[pids[0]]
	return run.Engine.PID != 0 || len(pids) > 1 || m.stored[id] || first == nil || first.Own == nil ||
		first.Signalled || first.Parent != first.FirstParent
}

func (m *Memory) encode(id ID) ([]byte, error) {
	r := record{Run: *m.runs[id]}
	places := map[*Leader]int{nil: 0}
	placeOf := func(leader *Leader) int {
		if _, listed := places[leader]; !listed {
			r.Leaders = append(r.Leaders, leader)
			places[leader] = len(r.Leaders)
		}
		return places[leader]
	}
	for _, pid := range m.pids[id] {
		member := m.members[pid]
		if member != nil && member.Run == id {
			r.Members = append(r.Members, storedMember{Member: *member, Own: placeOf(member.Own), Leader: placeOf(member.Leader)})
		}
	}
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	// Marshalling the envelope would parse and copy the body twice more, and the body can be megabytes for a very large
	// run.
	head := fmt.Appendf(nil, `{"version":%d,"crc32":%d,"record":`, recordVersion, crc32.ChecksumIEEE(body))
	return slices.Concat(head, body, []byte("}")), nil
}

// Restore adds a run from a record that Changes returned during this boot. age is the time since the record was last
// known to be up to date. If the record is refused, nothing is added.
func (m *Memory) Restore(data []byte, age time.Duration) error {
	var sealed envelope
	var r record
	if err := json.Unmarshal(data, &sealed); err != nil {
		return err
	}
	if sealed.Version != recordVersion {
		return fmt.Errorf("it has version %d, and this reaperd knows %d", sealed.Version, recordVersion)
	}
	if crc32.ChecksumIEEE(sealed.Record) != sealed.Checksum {
		return errors.New("its checksum is wrong")
	}
	if err := json.Unmarshal(sealed.Record, &r); err != nil {
		return err
	}
	leaders := append([]*Leader{nil}, r.Leaders...)
	unlisted := func(s storedMember) bool { return min(s.Own, s.Leader) < 0 || max(s.Own, s.Leader) >= len(leaders) }
	if r.Run.ID == "" || m.runs[r.Run.ID] != nil || slices.ContainsFunc(r.Members, unlisted) {
		return errors.New("it contradicts itself or another record")
	}
	m.runs[r.Run.ID] = &r.Run
	m.stored[r.Run.ID] = true
	for _, stored := range r.Members {
		member := stored.Member
		member.Run = r.Run.ID
		member.Own = leaders[stored.Own]
		member.Leader = leaders[stored.Leader]
		member.Attached = member.Attached && (r.Run.EngineGone || age <= attachmentLasts)
		// Of two records that name one pid, the one with the later process may still be true.
		other := m.members[member.ID.PID]
		if other == nil || other.ID.Start < member.ID.Start {
			m.members[member.ID.PID] = &member
			m.pids[r.Run.ID] = append(m.pids[r.Run.ID], member.ID.PID)
		}
	}
	return nil
}
