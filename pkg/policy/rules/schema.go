package rules

// The types of this file are the schema of the configuration, for reading and for writing.
// Each scalar has a type that checks itself (scalars.go, glob.go). What involves several keys is checked in check.go.

type configFile struct {
	Interval          positiveSpan  `yaml:"interval"`
	Grace             span          `yaml:"grace"`
	TermTimeout       span          `yaml:"term_timeout"`
	DryRun            boolean       `yaml:"dry_run"`
	MaxKillsPerMinute killRate      `yaml:"max_kills_per_minute"`
	Listen            listenAddress `yaml:"listen"`
	Web               struct {
		ConfigFile   fileName `yaml:"config_file"`
		PublicStatus boolean  `yaml:"public_status"`
	} `yaml:"web"`
	Log struct {
		Level  logLevel  `yaml:"level"`
		Format logFormat `yaml:"format"`
	} `yaml:"log"`
	StateDir absolutePath `yaml:"state_dir"`
	Stalled  struct {
		After  positiveSpan  `yaml:"after"`
		Action stalledAction `yaml:"action"`
	} `yaml:"stalled"`
	Notify struct {
		Desktop autoBoolean `yaml:"desktop"`
		Command []string    `yaml:"command,flow"`
	} `yaml:"notify"`
	Adopters oneOrMore[nameGlob]   `yaml:"adopters,flow"`
	Protect  []selectorSpec        `yaml:"protect"`
	Only     []selectorSpec        `yaml:"only,omitempty"`
	Packs    map[string]ruleAction `yaml:"packs"`
	Rules    []ruleSpec            `yaml:"rules"`
}

// selectorSpec is one entry of protect or only. Every key that is given must match.
type selectorSpec struct {
	User    oneOrMore[labelGlob] `yaml:"user,flow,omitempty"`
	Project oneOrMore[labelGlob] `yaml:"project,flow,omitempty"`
	Stack   oneOrMore[labelGlob] `yaml:"stack,flow,omitempty"`
	Rule    oneOrMore[glob]      `yaml:"rule,flow,omitempty"`
	Path    oneOrMore[pathGlob]  `yaml:"path,flow,omitempty"`
}

// ruleSpec is one entry of `rules`. A key that is not given stays at its zero value, so that a pack's rule can supply
// it.
type ruleSpec struct {
	Name      label          `yaml:"name,omitempty"`
	Match     []matcherSpec  `yaml:"match,omitempty"` // any one will do
	Arguments *argumentsSpec `yaml:"arguments,flow,omitempty"`
	Project   *source        `yaml:"project,flow,omitempty"`
	Stack     *source        `yaml:"stack,flow,omitempty"`
	Proof     *proofSpec     `yaml:"proof,omitempty"`
	Action    ruleAction     `yaml:"action,omitempty"`
	Grace     *span          `yaml:"grace,omitempty"`
}

// matcherSpec is one entry of a rule's match. Every key that is given must match.
type matcherSpec struct {
	Program oneOrMore[nameGlob] `yaml:"program,flow,omitempty"` // the last path element of argv[0]
	Script  oneOrMore[glob]     `yaml:"script,flow,omitempty"`  // the script that an interpreter runs
	Module  oneOrMore[glob]     `yaml:"module,flow,omitempty"`  // the module of `python -m`
	Arg     oneOrMore[glob]     `yaml:"arg,flow,omitempty"`     // any one whole argument
	NotArg  oneOrMore[glob]     `yaml:"not_arg,flow,omitempty"` // no argument
	Env     envName             `yaml:"env,omitempty"`          // a variable that must be set
}

type argumentsSpec struct {
	Switches   oneOrMore[switchGlob] `yaml:"switches,omitempty"`    // flags that take no value
	FlagsFirst boolean               `yaml:"flags_first,omitempty"` // flags after the first operand are not the program's own
}

// source says where a process carries a value. Exactly one field is set.
type source struct {
	Flag     flagName `yaml:"flag,omitempty"`
	Position position `yaml:"position,omitempty"` // among the operands: 1 is the first, -1 the last
	Env      envName  `yaml:"env,omitempty"`
}

type proofSpec struct {
	Ports     []portSpec `yaml:"ports,flow,omitempty"` // the first is the owner's own address
	Pipes     *pipesSpec `yaml:"pipes,flow,omitempty"`
	Listeners listeners  `yaml:"listeners,omitempty"`
}

type portSpec struct {
	Name   label        `yaml:"name"`
	Source source       `yaml:",inline"`
	Host   loopbackHost `yaml:"host,omitempty"` // assumed when the value is a bare port number
}

// pipesSpec is the word "closed", or the streams that must be lost.
type pipesSpec struct {
	Lost   oneOrMore[stream] `yaml:"lost"`
	closed bool
}
