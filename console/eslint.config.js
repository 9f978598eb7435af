import hooks from "eslint-plugin-react-hooks";
import typescript from "typescript-eslint";

export default typescript.config({ ignores: ["src/api/schema.d.ts"] }, typescript.configs.recommended, {
  plugins: { "react-hooks": hooks },
  rules: {
    "react-hooks/rules-of-hooks": "error",
    "react-hooks/exhaustive-deps": "error",
    "no-restricted-syntax": [
      "error",
      {
        selector: "JSXAttribute[name.name='dangerouslySetInnerHTML'], MemberExpression[property.name='innerHTML']",
        message: "Users' text must stay text.",
      },
    ],
  },
});
