<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  {%- if error %}
  <testsuite name="refine eval" tests="1" failures="0" errors="1">
    <testcase classname="refine.eval" name="FID"><error message="{{ error }}"/></testcase>
  </testsuite>
  {%- else %}
  <testsuite name="refine eval" tests="{{ cases | length }}" failures="{{ failures }}" errors="0">
    {%- for stage, failure in cases %}
    <testcase classname="refine.eval" name="FID ({{ network }}), {{ stage }}">
      {%- if failure %}
      <failure message="{{ failure }}"/>
      {%- endif %}
    </testcase>
    {%- endfor %}
    <system-out>{{ text }}</system-out>
  </testsuite>
  {%- endif %}
</testsuites>

