// Command apicheck holds the module's exported API to its record in api.txt.
//
// Each line of the record is one thing that a program may rely on. A line that is
// no longer true is an incompatible change, and fails the check. So does an
// addition that is not yet recorded; -add records it, and removes nothing.
package main

import (
	"errors"
	"flag"
	"fmt"
	"go/types"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	root := flag.String("root", "..", "the module's directory")
	add := flag.Bool("add", false, "record additions")
	flag.Parse()
	log.SetFlags(0)
	if err := check(*root, *add); err != nil {
		log.Fatal(err)
	}
}

func check(root string, add bool) error {
	present, err := load(root)
	if err != nil {
		return err
	}
	path := filepath.Join(root, "api.txt")
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if broken := without(recorded, present); len(broken) > 0 {
		return fmt.Errorf("incompatible change; programs may rely on:\n%s", strings.Join(broken, "\n"))
	}
	if add {
		return os.WriteFile(path, []byte(strings.Join(present, "\n")+"\n"), 0o644)
	}
	if added := without(present, recorded); len(added) > 0 {
		return fmt.Errorf("new API; if it is to be kept for ever, run \"make api-add\":\n%s", strings.Join(added, "\n"))
	}
	return nil
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func load(root string) ([]string, error) {
	pkgs, err := packages.Load(&packages.Config{Dir: root, Mode: packages.NeedName | packages.NeedTypes}, "./...")
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(pkgs) > 0 {
		return nil, errors.New("the module does not build")
	}
	var lines []string
	for _, pkg := range pkgs {
		if pkg.Name == "main" || strings.Contains(pkg.PkgPath+"/", "/internal/") {
			continue
		}
		prefix := pkg.PkgPath[strings.Index(pkg.PkgPath, "/spillway")+1:] + ": "
		for _, name := range pkg.Types.Scope().Names() {
			if object := pkg.Types.Scope().Lookup(name); object.Exported() {
				for _, line := range describe(object) {
					lines = append(lines, prefix+line)
				}
			}
		}
	}
	slices.Sort(lines)
	return lines, nil
}

func describe(object types.Object) []string {
	name := object.Name()
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", name, text(object.Type()), object.Val().ExactString())}
	case *types.Func:
		return []string{"func " + name + signature(object.Signature())}
	case *types.TypeName:
		if named, ok := object.Type().(*types.Named); ok {
			return describeType(name, named)
		}
		return []string{"type " + name + " = " + text(types.Unalias(object.Type()))}
	}
	return []string{"var " + name + " " + text(object.Type())}
}

func describeType(name string, named *types.Named) (lines []string) {
	head := "type " + name + typeParams(named.TypeParams())
	switch underlying := named.Underlying().(type) {
	case *types.Struct:
		lines = append(lines, head+" struct")
		for i := range underlying.NumFields() {
			if field := underlying.Field(i); field.Exported() {
				// Tags are the keys of rule files and of JSON.
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", name, field.Name(), text(field.Type()), underlying.Tag(i))))
			}
		}
	case *types.Interface:
		// All on one line, since one more method breaks every implementation.
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, method.Name()+signature(method.Signature()))
		}
		return []string{head + " interface{" + strings.Join(methods, "; ") + "}"}
	case *types.Signature:
		lines = append(lines, head+" func"+signature(underlying))
	default:
		lines = append(lines, head+" "+text(underlying))
	}
	onValue := types.NewMethodSet(named)
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if f := method.Obj().(*types.Func); f.Exported() {
			receiver := name
			if onValue.Lookup(nil, f.Name()) == nil {
				receiver = "*" + name
			}
			lines = append(lines, fmt.Sprintf("method (%s) %s%s", receiver, f.Name(), signature(f.Signature())))
		}
	}
	return lines
}

// signature leaves out the parameters' names, which are free to change.
func signature(s *types.Signature) string {
	unnamed := func(t *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range t.Variables() {
			vars = append(vars, types.NewParam(0, nil, "", v.Type()))
		}
		return types.NewTuple(vars...)
	}
	bare := types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	return typeParams(s.TypeParams()) + strings.TrimPrefix(text(bare), "func")
}

func typeParams(list *types.TypeParamList) string {
	var params []string
	for param := range list.TypeParams() {
		params = append(params, text(param)+" "+text(param.Constraint()))
	}
	if params == nil {
		return ""
	}
	return "[" + strings.Join(params, ", ") + "]"
}

func text(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }
