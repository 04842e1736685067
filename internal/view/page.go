package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// Page is all that the status page shows. Its JSON is between the daemon and its own page, and may change.
type Page struct {
	Tab      string    `json:"tab"`
	Host     string    `json:"host"`
	Health   Note      `json:"health"`
	Scanned  string    `json:"scanned"`
	Notices  []Note    `json:"notices,omitempty"`
	Tiles    []Tile    `json:"tiles"`
	Sections []Section `json:"sections"`
	Footer   []string  `json:"footer"`
}

// Tile is a headline figure.
type Tile struct {
	// Section is the key of the section that explains the figure. It is empty if the page has no such section.
	Section string        `json:"section"`
	Label   string        `json:"label"`
	Count   int           `json:"count"`
	Detail  string        `json:"detail,omitempty"`
	Tone    terminal.Tone `json:"tone,omitempty"`
}

// Section is a heading with its cards.
type Section struct {
	Key   string `json:"key"`
	Title string `json:"title"`
	// Notes are about the whole section, so a filter hides them.
	Notes []Note `json:"notes,omitempty"`
	// Limit says what the section leaves out. A filter keeps it, since it cannot search that part.
	Limit *Note  `json:"limit,omitempty"`
	Cards []Card `json:"cards,omitempty"`
}

// Card holds blocks that belong together, such as the runs of one stack. Without a title it is one block by itself.
type Card struct {
	Key    string        `json:"key"`
	Title  string        `json:"title,omitempty"`
	State  string        `json:"state,omitempty"`
	Tone   terminal.Tone `json:"tone,omitempty"`
	Totals string        `json:"totals,omitempty"`
	Folded bool          `json:"folded,omitempty"`
	Blocks []Block       `json:"blocks"`
}

// NewPage words a daemon's status.
func NewPage(status *report.Status, now time.Time) Page {
	d := status.Daemon
	o := pageReader(status, now).overview(status)
	page := Page{
		Host: d.Host, Scanned: "no scan yet", Notices: dryRunNotice(d), Footer: o.daemonFacts(d),
		Tiles: []Tile{}, Sections: []Section{},
	}
	page.Health.Text, page.Health.Tone = health(d)

	attention, needPerson := o.attentionSection()
	page.addSections(attention)
	if !status.Time.IsZero() {
		page.Scanned = "scanned " + o.since(status.Time) + " ago"
		page.addSections(o.orphanSection(), o.unjudgedSection(), o.leftSection(), o.runningSection(),
			Section{Key: "others", Title: "Other users", Notes: o.others()}, o.recentSection())
		page.addTiles(o.tiles(needPerson))
		needPerson = page.Tiles[0].Count
	}
	page.Tab = tabTitle(d, needPerson)
	return page
}

// pageReader says for whom the page's commands are written.
func pageReader(status *report.Status, now time.Time) Reader {
	d := status.Daemon
	r := Reader{Now: now, UID: d.UID}
	if d.UID == 0 {
		r.UID = AnyUser
	}
	if status.Others != nil {
		r.UID = AnyUser
		if status.Others.ViewerUID != nil {
			r.UID = int(*status.Others.ViewerUID)
		}
	}
	// The page is made in the daemon, so it knows which files its user's commands find. sudo changes the home.
	own, _ := config.UserFile() // without a home there is none
	if d.Config != config.SystemFile && (d.Config != own || d.UID == 0) {
		r.Config = d.Config
	}
	return r
}

// addSections leaves out those that have nothing to show.
func (p *Page) addSections(sections ...Section) {
	for _, section := range sections {
		if len(section.Cards)+len(section.Notes) > 0 {
			p.Sections = append(p.Sections, section)
		}
	}
}

func (p *Page) addTiles(tiles []Tile) {
	for _, tile := range tiles {
		if !slices.ContainsFunc(p.Sections, func(s Section) bool { return s.Key == tile.Section }) {
			tile.Section = ""
		}
		p.Tiles = append(p.Tiles, tile)
	}
}

// showsOnlyCounts reports whether the daemon could not tell who is asking, and so shows no run.
func (o overview) showsOnlyCounts() bool {
	return o.status.Others != nil && o.status.Others.ViewerUID == nil
}

// tiles starts with the number of things that need a person.
func (o overview) tiles(needPerson int) []Tile {
	// Zeros would tell someone who is shown no run that all is well.
	if o.showsOnlyCounts() {
		tiles := countTiles(o.status.Others, o.status.Unreadable)
		if needPerson > 0 {
			tiles[0].Count += needPerson
			tiles[0].Section = "attention"
		}
		return tiles
	}
	var orphans usage
	for i := range o.status.Processes {
		if isOrphan(&o.status.Processes[i]) {
			orphans.add(o.status.Processes[i].Subject)
		}
	}
	orphanTile := Tile{Section: "orphans", Label: "Orphans", Count: orphans.count, Tone: terminal.Bad}
	if orphans.count > 0 {
		orphanTile.Detail = orphans.held()
	}
	return []Tile{
		{Section: "attention", Label: "Need a person", Count: needPerson, Tone: terminal.Warn},
		orphanTile,
		{Section: "running", Label: "Running", Count: len(o.between(running, running)), Tone: terminal.Good},
		{Section: "unjudged", Label: "Cannot be judged", Count: o.status.Unknown() + o.status.Unreadable, Tone: terminal.Warn},
	}
}

// tabTitle is all that a person sees of a tab in the background.
func tabTitle(d *report.Daemon, needPerson int) string {
	title := strings.TrimPrefix(d.Host+" · reaperd", " · ")
	if !d.Healthy {
		title = "Unhealthy · " + title
	} else if len(d.Problems) > 0 {
		title = "Problem · " + title
	}
	if needPerson > 0 {
		title = fmt.Sprintf("(%d) %s", needPerson, title)
	}
	return title
}
