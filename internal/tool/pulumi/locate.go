package pulumi

import (
	"cmp"
	"net/url"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/remote"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

// Flags describes the CLI's command line. `-r` takes its value only after an equals sign.
var Flags = tool.Flags{Switches: "defhjQry", FreeText: []string{"--message", "--config"}}

var placeVariables = []string{
	"HOME", "PULUMI_HOME", "PULUMI_CREDENTIALS_PATH", "PULUMI_BACKEND_URL", "PULUMI_API", "PULUMI_SKIP_CHECKPOINTS",
	"PULUMI_STACK", "PULUMI_OPTION_STACK", "PULUMI_DEFAULT_ORGANIZATION", "PULUMI_OPTION_PREVIEW_ONLY", "PULUMI_OPTION_FROM",
	"PULUMI_ROOT_DIRECTORY", "PULUMI_NODEJS_ROOT_DIRECTORY", "AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION",
	"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "AWS_CONFIG_FILE", "AWS_DEFAULT_PROFILE",
	"AZURE_STORAGE_ACCOUNT",
}

// Locate takes the place from the engine if it can, and otherwise from the first plugin that is seen. A program adds
// whether the run is previewing or applying.
func (Tool) Locate(known runs.Place, seen runs.Sighting) (runs.Place, bool) {
	if seen.Pack != name {
		return known, false
	}
	if seen.IsEngine {
		return locateEngine(seen), true
	}
	if known.Directory == "" {
		variables := readVariables(seen)
		// A program may run in a folder below its project.
		root := cmp.Or(tool.Absolute(variables["PULUMI_ROOT_DIRECTORY"]), tool.Absolute(variables["PULUMI_NODEJS_ROOT_DIRECTORY"]))
		known = placeFrom(variables, cmp.Or(root, seen.Directory), seen.UID)
	}
	switch {
	case known.Phase == runs.PreviewOnly, known.Phase == tool.Converting:
	case seen.Role == rules.Host:
		known.Phase = "" // Each phase starts a host of its own, and then a program that tells which phase it is.
	case seen.Role == rules.Program:
		known = withProgram(known, seen)
	}
	return known, true
}

// readVariables returns nil if the environment cannot be read. The run then has no home and no backend, so its stack is
// reported as not checked.
func readVariables(seen runs.Sighting) map[string]string {
	variables, err := seen.Env(placeVariables)
	if err != nil {
		return nil
	}
	return variables
}

func locateEngine(seen runs.Sighting) runs.Place {
	variables := readVariables(seen)
	// The CLI applies -C by changing its directory as it starts, so a relative one is already in that.
	directory := cmp.Or(tool.Absolute(Flags.Value(seen.Args, "--cwd", "C")), seen.Directory)
	place := placeFrom(variables, directory, seen.UID)
	stack := parseStackName(cmp.Or(Flags.Value(seen.Args, "--stack", "s"), variables["PULUMI_OPTION_STACK"], variables["PULUMI_STACK"]))
	place.Organization = stack.Organization
	place.Project = stack.Project
	place.Stack = stack.Stack
	switch {
	case isPreviewOnly(seen.Args, variables):
		place.Phase = runs.PreviewOnly
	case slices.Contains(seen.Args, "import") && cmp.Or(Flags.Value(seen.Args, "--from", ""), variables["PULUMI_OPTION_FROM"]) != "":
		place.Phase = tool.Converting
	}
	return place
}

// isPreviewOnly decides as the CLI does: the last flag counts, and the variable only if there is none.
func isPreviewOnly(args []string, variables map[string]string) bool {
	const flag = "--preview-only"
	args = slices.Clone(args)
	for i := range args {
		if args[i] == flag {
			args[i] = flag + "=true"
		}
	}
	isOn, err := strconv.ParseBool(Flags.Value(args, flag, ""))
	if err != nil {
		return tool.IsTrue(variables["PULUMI_OPTION_PREVIEW_ONLY"])
	}
	return isOn
}

// withProgram adds what the engine has told a program: Node and Python get that as flags, and the rest as variables.
func withProgram(place runs.Place, program runs.Sighting) runs.Place {
	variables, _ := program.Env([]string{"PULUMI_DRY_RUN", "PULUMI_ORGANIZATION"}) // Without them the phase stays unknown.
	dryRun := variables["PULUMI_DRY_RUN"]
	organization := variables["PULUMI_ORGANIZATION"]
	if slices.Contains(program.Args, "--monitor") {
		isDry := slices.Contains(program.Args, "--dry-run") || tool.IsTrue(tool.Flags{}.Value(program.Args, "--dry_run", ""))
		dryRun = strconv.FormatBool(isDry)
		organization = tool.Flags{}.Value(program.Args, "--organization", "")
	}
	place.Organization = cmp.Or(place.Organization, tool.Clip(organization))
	switch {
	case tool.IsTrue(dryRun):
		place.Phase = runs.Previewing
	case dryRun != "":
		place.Phase = runs.Applying
	}
	return place
}

func placeFrom(variables map[string]string, directory string, uid uint32) runs.Place {
	place := runs.Place{Tool: name, Directory: directory, SkipsCheckpoints: tool.IsTrue(variables["PULUMI_SKIP_CHECKPOINTS"])}
	if variables == nil {
		return place
	}
	backend := report.Backend{
		Home:                tool.Absolute(variables["PULUMI_HOME"]),
		Login:               tool.Absolute(variables["PULUMI_CREDENTIALS_PATH"]),
		Profile:             tool.Clip(cmp.Or(variables["AWS_PROFILE"], variables["AWS_DEFAULT_PROFILE"])),
		Region:              tool.Clip(cmp.Or(variables["AWS_REGION"], variables["AWS_DEFAULT_REGION"])),
		Endpoint:            endpointIn(variables),
		EndpointFile:        endpointFileIn(variables, directory),
		StorageAccount:      tool.Clip(variables["AZURE_STORAGE_ACCOUNT"]),
		DefaultOrganization: tool.Clip(variables["PULUMI_DEFAULT_ORGANIZATION"]),
	}
	if variables["PULUMI_HOME"] == "" {
		// The CLI goes by the user database, and by HOME only for a user who is not in it.
		backend.Home = tool.Below(cmp.Or(accountHome(uid), variables["HOME"]), ".pulumi")
	}
	address := variables["PULUMI_BACKEND_URL"]
	if address != "" {
		backend = withAddress(backend, address, directory, uid)
	} else if variables["PULUMI_API"] != "" {
		// With no Kind, this counts only if neither the project nor the login names a backend.
		backend.URL = withAddress(backend, variables["PULUMI_API"], directory, uid).URL
	}
	place.Backend = runs.Backend(backend)
	return place
}

func accountHome(uid uint32) string {
	account, err := user.LookupId(strconv.FormatUint(uint64(uid), 10))
	if err != nil {
		return ""
	}
	return account.HomeDir
}

// parseStackName reads STACK, ORGANIZATION/STACK or ORGANIZATION/PROJECT/STACK, as the CLI does.
func parseStackName(text string) tool.Name {
	parsed := tool.ParseName(tool.Clip(text))
	if parsed.Organization == "" {
		return tool.Name{Organization: parsed.Project, Stack: parsed.Stack}
	}
	return parsed
}

// withAddress reads a backend's URL as the CLI does from the directory. It keeps no secret of it. Where it cannot tell
// the place, it sets only the kind.
func withAddress(backend report.Backend, address, directory string, uid uint32) report.Backend {
	const longestURL = 2048
	backend.Path = ""
	backend.URL = ""
	if path, isFile := strings.CutPrefix(address, "file://"); isFile {
		backend.Kind = report.BackendFile
		backend.Path = folderOf(path, directory, uid)
		return backend
	}
	backend.Kind = report.BackendRemote
	clean, err := remote.CleanURL(withStorageAccount(address, backend.StorageAccount))
	if err == nil && len(clean) <= longestURL {
		backend.URL = clean
	}
	return backend
}

// withStorageAccount puts Azure's account into a URL that lacks it. A container's name means nothing without it, and teams
// use the same name in each of their accounts.
func withStorageAccount(address, account string) string {
	const parameter = "storage_account"
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "azblob" || account == "" || parsed.Query().Has(parameter) {
		return address
	}
	query := parsed.Query()
	query.Set(parameter, account)
	parsed.RawQuery = query.Encode()
	return parsed.String()
}

// folderOf takes what follows file:// in a URL.
func folderOf(address, directory string, uid uint32) string {
	address, _, _ = strings.Cut(address, "#")
	path, query, _ := strings.Cut(address, "?")
	if decoded, err := url.PathUnescape(path); err == nil {
		path = decoded
	}
	parameters, _ := url.ParseQuery(query) // The CLI too uses those that can be read.
	prefix := parameters.Get("prefix")
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		return "" // It would be joined to the names of the backend's own folders.
	}
	rest, inHome := strings.CutPrefix(path, "~")
	switch {
	case inHome:
		return tool.Below(accountHome(uid), filepath.Join(rest, prefix))
	case filepath.IsAbs(path):
		return tool.Below(path, prefix)
	}
	return tool.Below(directory, filepath.Join(path, prefix))
}

// addressOf gives the value of PULUMI_BACKEND_URL for a backend, or nothing if that is not known.
func addressOf(backend report.Backend) string {
	switch {
	case backend.Kind == report.BackendRemote:
		return backend.URL
	case backend.Path == "":
		return ""
	}
	var address strings.Builder
	for _, b := range []byte(backend.Path) {
		if b < ' ' || strings.IndexByte("%?#\x7f", b) >= 0 {
			address.WriteString(url.PathEscape(string(b)))
		} else {
			address.WriteByte(b)
		}
	}
	return "file://" + address.String()
}

func isCloud(backend report.Backend) bool {
	return backend.Kind == report.BackendRemote && remote.KindOf(backend.URL) == remote.KindCloud
}
