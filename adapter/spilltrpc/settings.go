package spilltrpc

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/rulefile"
)

// settings is the plugin's block in trpc_go.yaml.
type settings struct {
	RulesFile          string               `yaml:"rules_file"`
	Rules              yaml.Node            `yaml:"rules"`
	Repeatable         []string             `yaml:"repeatable"`
	SendPriority       bool                 `yaml:"send_priority"`
	TrustPriority      string               `yaml:"trust_priority"`
	TrustCaller        string               `yaml:"trust_caller"`
	TrustCallerService bool                 `yaml:"trust_caller_service"`
	TrustKeys          map[string]string    `yaml:"trust_keys"`
	Unknown            map[string]yaml.Node `yaml:",inline"`
}

func parseSettings(block *yaml.Node) (s settings, err error) {
	if err := block.Decode(&s); err != nil {
		return s, err
	}
	var faults []error
	fault := func(key, message string) {
		faults = append(faults, fmt.Errorf("line %d: %s: %s", lineOf(block, []string{key}), key, message))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Unknown)) {
		fault(key, "unknown key; want rules_file, rules (which holds resources and overload), repeatable, "+
			"send_priority, trust_priority, trust_caller, trust_caller_service or trust_keys")
	}
	if s.RulesFile != "" && !s.Rules.IsZero() {
		fault("rules", "cannot be combined with rules_file")
	}
	if s.TrustCaller != "" && s.TrustCallerService {
		fault("trust_caller", "cannot be combined with trust_caller_service")
	}
	if s.TrustPriority == "true" || s.TrustPriority == "false" {
		fault("trust_priority", "must name a metadata key, usually "+PriorityKey)
	}
	if s.TrustCaller == "true" || s.TrustCaller == "false" {
		fault("trust_caller", "must name a metadata key; for the client's service name use trust_caller_service")
	}
	return s, errors.Join(faults...)
}

func (s settings) options() []Option {
	opts := []Option{WithRepeatable(rulefile.Matcher(s.Repeatable...))}
	if s.SendPriority {
		opts = append(opts, SendPriority())
	}
	if s.TrustPriority != "" {
		opts = append(opts, TrustPriority(s.TrustPriority))
	}
	if s.TrustCaller != "" {
		opts = append(opts, TrustCaller(s.TrustCaller))
	}
	if s.TrustCallerService {
		opts = append(opts, TrustCallerService())
	}
	for _, name := range slices.Sorted(maps.Keys(s.TrustKeys)) {
		opts = append(opts, TrustKey(name, s.TrustKeys[name]))
	}
	return opts
}

func (s settings) hasRules() bool { return s.RulesFile != "" || !s.Rules.IsZero() }

func (s settings) guardConfig() (config spillway.Config, err error) {
	switch {
	case s.RulesFile != "":
		config.Source = rulefile.NewSource(s.RulesFile)
	case s.hasRules():
		config.Rules, err = parseRules(&s.Rules)
	}
	return config, err
}

// parseRules reads rules that stand in trpc_go.yaml, and gives their faults the
// lines of that file.
func parseRules(node *yaml.Node) (spillway.Rules, error) {
	if err := node.Decode(new(any)); err != nil { // refuses aliases that loop or multiply
		return spillway.Rules{}, err
	}
	text, err := yaml.Marshal(withoutAliases(node))
	if err != nil {
		return spillway.Rules{}, err
	}
	rules, err := rulefile.Parse(text)
	if faults, ok := errors.AsType[spillway.RuleErrors](err); ok {
		for i := range faults {
			faults[i].Line = lineOf(node, faults[i].Path)
		}
		return rules, faults
	}
	return rules, err
}

// withoutAliases returns a copy that stands alone: an anchor may lie elsewhere in the file.
func withoutAliases(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return withoutAliases(node.Alias)
	}
	own := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value}
	for _, child := range node.Content {
		own.Content = append(own.Content, withoutAliases(child))
	}
	return own
}

// lineOf returns the line of the field at path, or of as much of it as is there.
func lineOf(node *yaml.Node, path []string) int {
	line := node.Line
	for _, step := range path {
		children, kind := node.Content, node.Kind
		for i, child := range children {
			if kind == yaml.SequenceNode && step == fmt.Sprintf("[%d]", i) {
				line, node = child.Line, child
			} else if kind == yaml.MappingNode && i%2 == 0 && child.Value == step {
				line, node = child.Line, children[i+1]
			}
		}
	}
	return line
}
