package sst

import (
	"io"
	"path"
	"regexp"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// config is what can be read from a config file without running it. A field that the file computes is empty.
type config struct{ file, app, home, region string }

// Size is the memory that it holds.
func (c config) Size() int { return len(c.app) + len(c.home) + len(c.region) }

var (
	// appFunction matches from the start of the function that describes the app to that of the one that builds it.
	appFunction = regexp.MustCompile(`(?s)\bapp\s*[(:].*?(\brun\s*[(:]|$)`)
	comment     = regexp.MustCompile(`(?s)/\*.*?\*/|(^|\s)//[^\n]*`)
	setting     = regexp.MustCompile(`\b(name|home|region)\s*:\s*(?:["']([\w-]{1,128})["']\s*[,}])?`)
)

func decodeConfig(content io.Reader) (config, error) {
	text, err := storage.ReadSmall(content)
	if err != nil {
		return config{}, err
	}
	values := map[string]string{}
	for _, match := range setting.FindAllSubmatch(appFunction.Find(comment.ReplaceAll(text, nil)), 16) {
		key := string(match[1])
		value := string(match[2])
		earlier, repeated := values[key]
		if repeated && earlier != value {
			value = "" // The file chooses between them.
		}
		values[key] = value
	}
	return config{app: values["name"], home: values["home"], region: values["region"]}, nil
}

// configsIn reads the config files in an app's folder that name their app. Several apps can share one folder.
func configsIn(app storage.Folder) []config {
	const mostConfigs = 8
	entries, _ := app.List("") // Without them no app is known.
	var configs []config
	for _, entry := range entries {
		isConfig, _ := path.Match("sst.*ts", entry.Key)
		if !isConfig || len(configs) == mostConfigs {
			continue
		}
		found, _, err := storage.Decode(app, entry.Key, decodeConfig)
		if err == nil && found.app != "" {
			found.file = app.File(entry.Key)
			configs = append(configs, found)
		}
	}
	return configs
}

// configOf returns the config file of the run's app. Its file is empty if that is not known: any other could be another app's.
func configOf(run *report.Run) config {
	var ofApp []config
	for _, found := range configsIn(storage.Folder{Path: run.Directory, UID: run.UID}) {
		switch {
		case found.file == run.Backend.Config && found.app != run.Project:
			return config{} // It has been edited since.
		case found.file == run.Backend.Config:
			return found
		case found.app == run.Project:
			ofApp = append(ofApp, found)
		}
	}
	if run.Backend.Config == "" && len(ofApp) == 1 {
		return ofApp[0]
	}
	return config{file: run.Backend.Config}
}
