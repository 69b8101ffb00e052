package console

import (
	"log/slog"
	"net/http"
	"slices"
)

// A Control is a row of buttons above the overview, of which one is chosen. The demo
// uses controls to break its dependencies. Choosing needs write access.
type Control struct {
	// Name identifies it in the API.
	Name    string   `json:"name"`
	Label   Text     `json:"label"`
	Choices []Choice `json:"choices"`
	// Get returns the value of the current choice, and Set changes it. Both must be
	// quick and safe for concurrent use. Set gets only values from Choices.
	Get func() string      `json:"-"`
	Set func(value string) `json:"-"`
}

// A Choice is one button of a [Control].
type Choice struct {
	Value string `json:"value"`
	Label Text   `json:"label"`
}

// A Text is a label in the page's languages. English is shown if Chinese is empty.
type Text struct {
	English string `json:"en"`
	Chinese string `json:"zh,omitempty"`
}

type controlState struct {
	Control
	Value string `json:"value"`
}

func (c *Console) controlStates() []controlState {
	var states []controlState
	for _, control := range c.config.Controls {
		states = append(states, controlState{control, control.Get()})
	}
	return states
}

func (c *Console) setControl(w http.ResponseWriter, r *http.Request) {
	q, ok := readJSON[struct{ Name, Value string }](w, r)
	if !ok {
		return
	}
	for _, control := range c.config.Controls {
		if control.Name == q.Name && slices.ContainsFunc(control.Choices, func(choice Choice) bool { return choice.Value == q.Value }) {
			control.Set(q.Value)
			c.wrote(r, "control", slog.String("name", q.Name), slog.String("value", q.Value))
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	fail(w, http.StatusNotFound, "there is no control %.40q with the choice %.40q", q.Name, q.Value)
}
