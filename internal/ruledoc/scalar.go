package ruledoc

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var durationType = reflect.TypeFor[time.Duration]()

// wanted describes the values of type t, for a message.
func wanted(t reflect.Type, ratio bool) string {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return wanted(t.Elem(), ratio)
	case kind == reflect.Struct:
		return "keys indented under it, or {} for the defaults"
	case kind == reflect.Map:
		return "names indented under it, or {} for none"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		return "keys indented under it, {} for the defaults, or [] for none"
	case kind == reflect.Slice:
		return "a list"
	case t == durationType:
		return "a duration such as 300ms, 5s or 2m"
	case ratio:
		return "a ratio such as 0.5 or 50%"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Float64:
		return "a number"
	case kind == reflect.Int || kind == reflect.Int64:
		return "a whole number"
	}
	return "a name"
}

// setScalar reads text as a value of v's type. Quotes make no difference, since
// templates add them, and 010 is ten, whatever YAML 1.1 says.
func setScalar(v reflect.Value, text string, ratio bool) error {
	if u, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return u.UnmarshalText([]byte(text))
	}
	if v.Kind() == reflect.String {
		v.SetString(strings.Clone(text))
		return nil
	}
	text = strings.TrimSpace(text)
	number, isNumber := parseNumber(text, ratio)
	truth, isBool := truths[strings.ToLower(text)]
	switch {
	case v.Type() == durationType:
		d, err := time.ParseDuration(unitGap.ReplaceAllString(text, "$1"))
		if err == nil {
			v.SetInt(int64(d))
			return nil
		}
		if isNumber {
			return fmt.Errorf("%s has no unit; write %[1]sms or %[1]ss", clip(text, 40))
		}
		return fmt.Errorf("must be %s (units: ns, us, ms, s, m, h), not %q", wanted(v.Type(), false), clip(text, 40))
	case v.Kind() == reflect.Bool && isBool:
		v.SetBool(truth)
	case v.CanFloat() && isNumber:
		v.SetFloat(number)
	case v.CanInt() && isNumber && number == math.Trunc(number):
		whole, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
		if errors.Is(err, strconv.ErrSyntax) && math.Abs(number) < 1<<53 { // 1e6, 100.0
			whole, err = int64(number), nil
		}
		if err != nil || v.OverflowInt(whole) {
			return fmt.Errorf("%s is too large", clip(text, 40))
		}
		v.SetInt(whole)
	default:
		return fmt.Errorf("must be %s, not %q", wanted(v.Type(), ratio), clip(text, 40))
	}
	return nil
}

var (
	truths  = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
	decimal = regexp.MustCompile(`^[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	// unitGap matches a unit with the spaces around it, as in "1 m 30 s".
	unitGap = regexp.MustCompile(` *(\pL+) *`)
)

func parseNumber(text string, ratio bool) (float64, bool) {
	scale := ""
	if digits, ok := strings.CutSuffix(text, "%"); ok && ratio {
		text, scale = strings.TrimSpace(digits), "e-2" // exact, where dividing by 100 is not
	}
	if !decimal.MatchString(text) {
		return 0, false
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", "")+scale, 64)
	return number, err == nil
}
